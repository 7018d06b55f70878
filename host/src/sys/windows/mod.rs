//! Windows.

mod files;
mod process;
mod streams;

pub use files::*;
pub use process::*;
pub use streams::*;

fn check(succeeded: windows_sys::core::BOOL) -> std::io::Result<()> {
    if succeeded == 0 {
        Err(std::io::Error::last_os_error())
    } else {
        Ok(())
    }
}
