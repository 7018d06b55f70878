//! Windows.

mod process;
mod unconfined;

pub use process::*;
pub use unconfined::*;

fn check(succeeded: windows_sys::core::BOOL) -> std::io::Result<()> {
    if succeeded == 0 {
        Err(std::io::Error::last_os_error())
    } else {
        Ok(())
    }
}
