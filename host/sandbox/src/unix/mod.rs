//! Linux and macOS.

mod keeper;
mod process;

pub use keeper::*;
pub use process::*;

const DESCRIPTORS: &str = if cfg!(target_os = "linux") {
    "/proc/self/fd"
} else {
    "/dev/fd"
};
