//! Linux and macOS.

mod files;
mod keeper;
mod process;
mod streams;

pub use files::*;
pub use keeper::*;
pub use process::*;
pub use streams::*;

const DESCRIPTORS: &str = if cfg!(target_os = "linux") {
    "/proc/self/fd"
} else {
    "/dev/fd"
};
