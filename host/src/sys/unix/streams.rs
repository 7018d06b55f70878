//! The standard streams.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    stdio,
};

/// Takes stdin and stdout for the caller alone. From here on, the rest of the process and its
/// children read nothing from stdin, and their stdout goes to stderr.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    stdio::dup2_stdin(File::open("/dev/null")?)?;
    stdio::dup2_stdout(io::stderr())?;
    Ok((input.into(), output.into()))
}

/// Blocks until nobody can read stdout any more. For a file that is never.
pub fn wait_until_stdout_is_abandoned() -> io::Result<()> {
    wait_for_hang_up(stdio::stdout())
}

pub(super) fn wait_for_hang_up(pipe: BorrowedFd) -> io::Result<()> {
    // With no event asked for, only a hang-up or an error ends the wait.
    let mut pipe = [PollFd::from_borrowed_fd(pipe, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut pipe, None))?;
    if pipe[0]
        .revents()
        .intersects(PollFlags::HUP | PollFlags::ERR)
    {
        Ok(())
    } else {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Stdin with no buffer, so that what is not asked for stays in the pipe.
pub fn unbuffered_stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

pub fn is_stdout(file: &File) -> bool {
    let identity = |file| {
        rustix::fs::fstat(file)
            .ok()
            .map(|status| (status.st_dev, status.st_ino))
    };
    identity(file.as_fd()) == identity(stdio::stdout())
}
