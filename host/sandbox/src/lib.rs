//! Starts, confines and ends a process tree, on each operating system. It knows nothing of MCP.

mod bindings;
mod confinement;
mod denial;
mod keeping;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod memory;
#[cfg(feature = "proxy")]
mod proxy;
mod proxy_variables;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod spawner;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use bindings::{Binding, Purpose};
pub use confinement::{Confinement, Gap, Network};
pub use denial::{ConnectionHandler, Denial, DenialHandler};
pub use keeping::Keeping;
pub use limits::*;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use memory::*;
#[cfg(feature = "proxy")]
pub use proxy::Proxy;
pub use proxy_variables::{OuterProxies, node_option, proxy_variables};
pub use spawner::spawn_detached;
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
