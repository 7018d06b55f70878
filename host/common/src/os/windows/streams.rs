//! The standard streams.

use std::{
    fs::File,
    io,
    os::windows::io::{AsHandle, AsRawHandle},
};

use windows_sys::Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle};

/// Takes stdin and stdout for the caller alone. From here on, the rest of the process and its
/// children read nothing from stdin, and their stdout goes to stderr.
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

/// Here that shows only at the next write.
pub fn wait_until_stdout_is_abandoned() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Stdin with no buffer, so that what is not asked for stays in the pipe.
pub fn unbuffered_stdin() -> io::Result<File> {
    Ok(io::stdin().as_handle().try_clone_to_owned()?.into())
}

/// No path leads to the pipe that a client reads.
pub fn is_stdout(_file: &File) -> bool {
    false
}

/// Stdin and stdout for a server. An anonymous pipe can only be read by a thread that blocks.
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

/// A pipe's size is fixed when it is made.
pub fn widen_pipe<T>(_pipe: &T) {}
