//! Starts, confines and ends a process tree, on each operating system. It knows nothing of MCP.

mod bindings;
mod confinement;
mod denial;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod memory;
#[cfg(feature = "proxy")]
mod proxy;
mod proxy_variables;
mod spawner;
#[cfg(not(target_os = "linux"))]
mod unconfined;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use bindings::{Binding, Purpose};
pub use confinement::{Confinement, Gap, Network, PROXY_ADDRESS};
pub use denial::{ConnectionHandler, Denial, DenialHandler};
pub use limits::*;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use memory::*;
#[cfg(feature = "proxy")]
pub use proxy::Proxy;
pub use proxy_variables::{OuterProxies, node_option, proxy_variables};
pub use spawner::spawn_detached;
#[cfg(not(target_os = "linux"))]
pub use unconfined::*;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// Whether a worker can load a library whose file is open but has been unlinked.
pub const LOADS_UNNAMED_FILES: bool = cfg!(target_os = "linux");

/// Names the calling thread for debuggers and `top`. Does nothing except on Linux.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn name_this_thread(name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(name);
}
