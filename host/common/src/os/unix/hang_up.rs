//! Notices when the process at the other end of a standard stream has closed it.

use std::{io, os::fd::BorrowedFd};

use rustix::stdio;

/// Blocks until the reader of stdout has closed it. If stdout is a file, that never happens.
pub fn wait_until_stdout_is_abandoned() -> io::Result<()> {
    wait(stdio::stdout(), Direction::Out)
}

/// Blocks until the writer of stdin has closed it, and reads nothing.
pub fn wait_until_stdin_is_abandoned() -> io::Result<()> {
    wait(stdio::stdin(), Direction::In)
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

/// With no events requested, only a hang-up or an error ends the wait.
#[cfg(target_os = "linux")]
fn wait(stream: BorrowedFd, _: Direction) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};

    let mut stream = [PollFd::from_borrowed_fd(stream, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut stream, None))?;
    match stream[0]
        .revents()
        .intersects(PollFlags::HUP | PollFlags::ERR)
    {
        true => Ok(()),
        false => Err(io::ErrorKind::Unsupported.into()),
    }
}

#[cfg(not(target_os = "linux"))]
use wait_for_event as wait;

/// On macOS, a `poll` for no events never returns, but kqueue marks an event with `EV_EOF`. This wakes
/// for each message, which is why Linux does not use it.
#[cfg(any(not(target_os = "linux"), test))]
fn wait_for_event(stream: BorrowedFd, direction: Direction) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use mio::{Events, Interest, Poll, Token, event::Event, unix::SourceFd};

    let (interest, is_closed): (_, fn(&Event) -> bool) = match direction {
        Direction::In => (Interest::READABLE, Event::is_read_closed),
        Direction::Out => (Interest::WRITABLE, Event::is_write_closed),
    };
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1));
    (poll.registry()).register(&mut SourceFd(&stream.as_raw_fd()), Token(0), interest)?;
    while !events.iter().any(is_closed) {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        os::fd::{AsFd, OwnedFd},
        sync::mpsc,
        thread,
        time::Duration,
    };

    use super::*;

    #[test]
    fn a_closed_pipe_ends_the_wait_and_a_message_does_not() {
        for wait in [wait, wait_for_event] {
            for direction in [Direction::In, Direction::Out] {
                let (mut reader, mut writer) = io::pipe().unwrap();
                let own: OwnedFd = match direction {
                    Direction::In => reader.try_clone().unwrap().into(),
                    Direction::Out => writer.try_clone().unwrap().into(),
                };
                let (ended, end) = mpsc::channel();
                thread::spawn(move || ended.send(wait(own.as_fd(), direction).is_ok()));
                writer.write_all(b"ab").unwrap();
                reader.read_exact(&mut [0]).unwrap();
                assert!(end.recv_timeout(Duration::from_millis(50)).is_err());
                drop((reader, writer));
                assert_eq!(end.recv_timeout(Duration::from_secs(60)), Ok(true));
            }
        }
    }
}
