//! Writes the audit file from a thread of its own, so that a slow disk never blocks the runtime.
//!
//! The lines that queue up during one write go into the next together (group commit). The file
//! stays open, and is opened again when its path refers to a different file, as it does after log
//! rotation.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{Receiver, channel},
    },
    thread,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use zmcp_common::{
    os::{self, Fingerprint},
    text::Printable,
};

const QUEUE_LENGTH: usize = 1 << 15;
/// Calls are refused while there is a backlog, so only calls in flight and refusals add to it.
const MAX_BACKLOG: usize = 16 << 20;
/// The disk space that is kept free for the lines of calls in flight.
const RESERVE: u64 = 1 << 20;
/// A write that takes longer counts as failed, so that a disk that hangs does not hang the calls.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A line, and a channel for reporting whether it was written. An empty line only checks that the
/// file is writable.
type Job = (String, oneshot::Sender<bool>);

/// A handle to the writer thread. Dropping it flushes the queue.
pub struct Writer {
    jobs: mpsc::Sender<Job>,
    path: Arc<Mutex<PathBuf>>,
    /// Must be the last field, so that the queue is closed before its `Drop` waits for the thread.
    _exit: ThreadExit,
}

/// Waits briefly for the thread to end when it is dropped.
struct ThreadExit(Mutex<Receiver<()>>);

/// A future that resolves to true if the line was written and the disk has room for more.
pub enum Written {
    NoFile,
    Queued(oneshot::Receiver<bool>),
}

#[derive(Default)]
struct AuditFile {
    open: Option<File>,
    /// Whether stdout carries the protocol, and so cannot be the audit file.
    is_stdio: bool,
    /// What could not be written yet.
    backlog: Vec<u8>,
    is_failing: bool,
}

impl Writer {
    pub fn start(is_stdio: bool) -> Self {
        let (jobs, mut queued) = mpsc::channel::<Job>(QUEUE_LENGTH);
        let (path, (ended, exit)) = (Arc::<Mutex<PathBuf>>::default(), channel());
        let latest_path = path.clone();
        thread::spawn(move || {
            let (mut file, mut batch) = (
                AuditFile {
                    is_stdio,
                    ..AuditFile::default()
                },
                Vec::new(),
            );
            while queued.blocking_recv_many(&mut batch, QUEUE_LENGTH) > 0 {
                let path = latest_path.lock().clone();
                let is_written = file.append(&path, batch.iter().map(|(line, _)| line));
                batch
                    .drain(..)
                    .for_each(|(_, waiting)| _ = waiting.send(is_written));
            }
            drop(ended);
        });
        Self {
            jobs,
            path,
            _exit: ThreadExit(exit.into()),
        }
    }

    pub fn use_file(&self, path: &Path) {
        if std::mem::replace(&mut *self.path.lock(), path.to_owned()) != path {
            // Check it now, so that the operator learns of a problem before the first caller does.
            self.write(String::new());
        }
    }

    pub fn write(&self, line: String) -> Written {
        let (waiting, written) = oneshot::channel();
        // If the queue is full, `waiting` is dropped, which counts as a failure.
        let _ = self.jobs.try_send((line, waiting));
        Written::Queued(written)
    }
}

impl IntoFuture for Written {
    type Output = bool;
    type IntoFuture =
        futures_util::future::Either<std::future::Ready<bool>, BoxFuture<'static, bool>>;

    fn into_future(self) -> Self::IntoFuture {
        match self {
            Self::NoFile => std::future::ready(true).left_future(),
            Self::Queued(written) => timeout(WRITE_TIMEOUT, written)
                .map(|written| written == Ok(Ok(true)))
                .boxed()
                .right_future(),
        }
    }
}

impl Drop for ThreadExit {
    fn drop(&mut self) {
        let _ = self.0.get_mut().recv_timeout(EXIT_TIMEOUT);
    }
}

impl AuditFile {
    fn append<'a>(&mut self, path: &Path, lines: impl Iterator<Item = &'a String>) -> bool {
        for line in lines {
            if self.backlog.len() < MAX_BACKLOG {
                self.backlog.extend(line.bytes());
            }
        }
        let written = self.write_backlog(path);
        match (
            &written,
            std::mem::replace(&mut self.is_failing, written.is_err()),
        ) {
            (Err(error), false) => tracing::error!(
                "cannot write the audit log {}, so no tool call runs: {error}",
                Printable(&path.to_string_lossy())
            ),
            (Ok(()), true) => tracing::info!("the audit log can be written again"),
            _ => {}
        }
        written.is_ok()
    }

    fn write_backlog(&mut self, path: &Path) -> io::Result<()> {
        // Always reopen a pipe, because only opening it shows whether it still has a reader.
        let is_current = |file: &File| {
            file.metadata().is_ok_and(|open| {
                open.is_file() && Fingerprint::at(path) == Some(Fingerprint::of(&open))
            })
        };
        let mut file = match self.open.take().filter(is_current) {
            Some(file) => file,
            None => self.open_file(path)?,
        };
        while !self.backlog.is_empty() {
            match file.write(&self.backlog)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => drop(self.backlog.drain(..written)),
            }
        }
        os::reserve(&file, RESERVE)?;
        self.open = Some(file);
        Ok(())
    }

    fn open_file(&self, path: &Path) -> io::Result<File> {
        let file = os::append_privately(path)?;
        if self.is_stdio && os::is_stdout(&file) {
            return Err(io::Error::other("stdout carries the protocol"));
        }
        Ok(file)
    }
}
