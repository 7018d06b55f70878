//! Linux and macOS.

mod debugging;
pub(crate) mod folders;
pub(crate) mod keeper;
mod process;
mod system_paths;

pub use debugging::*;
pub use folders::remove_folder;
pub use process::*;
pub use system_paths::system_paths;

const DESCRIPTORS: &str = if cfg!(target_os = "linux") {
    "/proc/self/fd"
} else {
    "/dev/fd"
};
