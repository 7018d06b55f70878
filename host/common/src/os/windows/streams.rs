//! The standard streams.

use std::{
    fs::File,
    io,
    os::windows::io::{AsHandle, AsRawHandle},
};

use windows_sys::Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle};

/// Takes exclusive use of stdin and stdout. Afterwards, the rest of the process and its children
/// read nothing from stdin, and their stdout goes to stderr.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    let (input, output) = (
        unbuffered_stdin()?,
        io::stdout().as_handle().try_clone_to_owned()?,
    );
    // SAFETY: the path ends in a zero, and the descriptors are the C library's own. In a console
    // program, replacing one of those replaces the system's handle too.
    unsafe {
        if libc::dup2(libc::open(c"NUL".as_ptr(), libc::O_RDONLY), 0) < 0
            || libc::dup2(2, 1) < 0
            || SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) == 0
        {
            return Err(io::Error::other("cannot redirect the standard streams"));
        }
    }
    Ok((input, output.into()))
}

/// On Windows, a closed stdout is detected only by the next write.
pub fn wait_until_stdout_is_abandoned() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Returns stdin without a buffer, so that bytes that are not requested stay in the pipe.
pub fn unbuffered_stdin() -> io::Result<File> {
    Ok(io::stdin().as_handle().try_clone_to_owned()?.into())
}

/// On Windows, no path refers to the pipe that a client reads.
pub fn is_stdout(_file: &File) -> bool {
    false
}

/// Stdin and stdout for a server. On Windows, an anonymous pipe supports only blocking reads.
#[derive(Default)]
pub struct ServerStreams {}

impl ServerStreams {
    pub fn input(&mut self) -> io::Result<tokio::io::Stdin> {
        Ok(tokio::io::stdin())
    }

    pub fn output(&mut self) -> io::Result<tokio::io::Stdout> {
        Ok(tokio::io::stdout())
    }
}

/// On Windows, a pipe's size is fixed when it is created.
pub fn widen_pipe<T>(_pipe: &T) {}

/// Returns nothing, since a console cannot be polled for a line.
pub fn take_pending_input() -> io::Result<Vec<u8>> {
    Ok(Vec::new())
}
