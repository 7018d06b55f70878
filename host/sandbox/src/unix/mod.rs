//! Linux and macOS.

pub(crate) mod folders;
mod keeper;
mod process;

pub use folders::remove_folder;
pub use keeper::*;
pub use process::*;

const DESCRIPTORS: &str = if cfg!(target_os = "linux") {
    "/proc/self/fd"
} else {
    "/dev/fd"
};
