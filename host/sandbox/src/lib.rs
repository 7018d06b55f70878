//! Starts, confines and ends a process tree, on each operating system. It knows nothing of MCP.

mod confinement;
#[cfg(target_os = "linux")]
mod linux;
mod memory;
mod spawner;
#[cfg(not(target_os = "linux"))]
mod unconfined;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use confinement::{Confinement, Gap};
#[cfg(target_os = "linux")]
pub use linux::*;
pub use memory::*;
pub use spawner::spawn_detached;
#[cfg(not(target_os = "linux"))]
pub use unconfined::*;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// Whether a worker can load a library that is open, but has lost its name.
pub const LOADS_UNNAMED_FILES: bool = cfg!(target_os = "linux");
/// How a keeper exits where its worker's processes were too large or too many.
pub const EXCEEDED_STATUS: i32 = 113;

/// For debuggers and `top`. Only Linux shows it.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn name_this_thread(name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(name);
}
