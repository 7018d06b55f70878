//! The standard streams.

use std::{
    fs::File,
    io,
    os::windows::io::{AsHandle, AsRawHandle},
    thread,
    time::Duration,
};

use windows_sys::{
    Wdk::Storage::FileSystem::{
        FILE_PIPE_CLOSING_STATE, FILE_PIPE_LOCAL_INFORMATION, FilePipeLocalInformation,
        NtQueryInformationFile,
    },
    Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle},
};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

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

/// Blocks until the reader of stdout has closed it. Fails if stdout is not a pipe. Windows has no event
/// for that, so this asks for the pipe's state at intervals.
pub fn wait_until_stdout_is_abandoned() -> io::Result<()> {
    loop {
        thread::sleep(CHECK_INTERVAL);
        let (mut status, mut pipe) = (Default::default(), FILE_PIPE_LOCAL_INFORMATION::default());
        // SAFETY: the pointer and the size are those of the structure that the class names.
        let outcome = unsafe {
            NtQueryInformationFile(
                io::stdout().as_raw_handle(),
                &mut status,
                (&raw mut pipe).cast(),
                size_of_val(&pipe) as u32,
                FilePipeLocalInformation,
            )
        };
        if outcome < 0 {
            return Err(io::ErrorKind::Unsupported.into());
        } else if pipe.NamedPipeState == FILE_PIPE_CLOSING_STATE {
            return Ok(());
        }
    }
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
