//! The standard streams.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat},
    stdio,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::unix::pipe,
};

/// Takes exclusive use of stdin and stdout. Afterwards, the rest of the process and its children
/// read nothing from stdin, and their stdout goes to stderr.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    stdio::dup2_stdin(File::open("/dev/null")?)?;
    stdio::dup2_stdout(io::stderr())?;
    Ok((input.into(), output.into()))
}

/// Returns stdin without a buffer, so that bytes that are not requested stay in the pipe.
pub fn unbuffered_stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

pub fn is_stdout(file: &File) -> bool {
    is_same(file.as_fd(), stdio::stdout())
}

fn is_same(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |file| {
        fstat(file)
            .ok()
            .map(|status| (status.st_dev, status.st_ino))
    };
    identity(one) == identity(other)
}

/// Non-blocking stdin and stdout for a server. Dropping this restores blocking mode, which other
/// processes that share the streams expect.
#[derive(Default)]
pub struct ServerStreams {
    changed: Vec<(BorrowedFd<'static>, OFlags)>,
}

impl ServerStreams {
    pub fn input(&mut self) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
        Ok(match self.unblock(stdio::stdin())? {
            Some(own) => Box::new(pipe::Receiver::from_owned_fd_unchecked(own)?),
            None => Box::new(tokio::io::stdin()),
        })
    }

    pub fn output(&mut self) -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
        Ok(match self.unblock(stdio::stdout())? {
            Some(own) => Box::new(pipe::Sender::from_owned_fd_unchecked(own)?),
            None => Box::new(tokio::io::stdout()),
        })
    }

    /// Makes a pipe or a socket non-blocking, and returns a duplicate of its descriptor.
    ///
    /// Returns `None` for a file, a terminal, or a pipe that stderr shares. Only those use tokio's
    /// own streams, which cost a thread switch for each message.
    fn unblock(&mut self, stream: BorrowedFd<'static>) -> io::Result<Option<OwnedFd>> {
        if !matches!(
            FileType::from_raw_mode(fstat(stream)?.st_mode),
            FileType::Fifo | FileType::Socket
        ) || is_same(stream, stdio::stderr())
        {
            return Ok(None);
        }
        let flags = fcntl_getfl(stream)?;
        fcntl_setfl(stream, flags | OFlags::NONBLOCK)?;
        widen_pipe(&stream);
        self.changed.push((stream, flags));
        stream.try_clone_to_owned().map(Some)
    }
}

impl Drop for ServerStreams {
    fn drop(&mut self) {
        self.changed
            .iter()
            .rev()
            .for_each(|&(stream, flags)| _ = fcntl_setfl(stream, flags));
    }
}

/// Enlarges a pipe's buffer, so that a large message needs only one write and one read. The total
/// size of a user's pipes is limited, so use this sparingly. Failure is ignored.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn widen_pipe(pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
}

/// Takes what has been typed or pasted into the terminal and not read yet.
pub fn take_pending_input() -> io::Result<Vec<u8>> {
    let pause = rustix::event::Timespec {
        tv_sec: 0,
        tv_nsec: 50_000_000,
    };
    let (stdin, mut pending, mut block) = (stdio::stdin(), Vec::new(), [0; 4096]);
    while poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&pause))? > 0
        && let length @ 1.. = rustix::io::read(stdin, &mut block)?
    {
        pending.extend(&block[..length]);
    }
    Ok(pending)
}
