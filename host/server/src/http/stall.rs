//! Drops a connection whose client has stopped reading, and limits the memory that such connections
//! hold.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Interval, interval_at},
};
use zmcp_config::Limits;

/// How often a stalled write is checked. It is also how long a write may stall while the server is
/// over `limits.unsent_size`.
const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The total size of the stalled writes, across all connections.
pub type Unsent = Arc<AtomicUsize>;

pub struct StallGuard<'a> {
    stream: &'a mut TcpStream,
    limits: &'a Limits,
    unsent: Unsent,
    stall: Option<Stall>,
}

/// A write that is blocked because the client is not reading.
struct Stall {
    since: Instant,
    checks: Interval,
    bytes: usize,
    unsent: Unsent,
}

impl<'a> StallGuard<'a> {
    pub fn new(stream: &'a mut TcpStream, limits: &'a Limits, unsent: Unsent) -> Self {
        Self {
            stream,
            limits,
            unsent,
            stall: None,
        }
    }
}

impl AsyncWrite for StallGuard<'_> {
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffers: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let Self {
            stream,
            limits,
            unsent,
            stall,
        } = self.get_mut();
        if let ready @ Poll::Ready(_) = Pin::new(stream).poll_write_vectored(context, buffers) {
            *stall = None;
            return ready;
        }
        // hyper passes all of its buffered data in one write, so this is the full unsent size.
        let current = stall.get_or_insert_with(|| {
            Stall::new(buffers.iter().map(|buffer| buffer.len()).sum(), unsent)
        });
        while current.checks.poll_tick(context).is_ready() {
            if current.since.elapsed() >= limits.request_timeout.0
                || unsent.load(Relaxed) > limits.unsent_size.bytes()
            {
                *stall = None;
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
        }
        Poll::Pending
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for StallGuard<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Stall {
    fn new(bytes: usize, unsent: &Unsent) -> Self {
        unsent.fetch_add(bytes, Relaxed);
        let since = Instant::now();
        Self {
            since,
            checks: interval_at(since + STALL_CHECK_INTERVAL, STALL_CHECK_INTERVAL),
            bytes,
            unsent: unsent.clone(),
        }
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.unsent.fetch_sub(self.bytes, Relaxed);
    }
}
