//! Sends the log to stderr from a thread of its own. A client that never reads stderr costs log
//! lines, and cannot stall the server.

use std::{
    env,
    io::{self, Write},
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use anyhow::Context;
use tracing_subscriber::{filter::Targets, prelude::*};

const QUEUE_LENGTH: usize = 4096;
const FLUSH_TIME: Duration = Duration::from_millis(500);

/// Dropping it writes out what is queued.
pub struct Log {
    queue: Queue,
    flushed: Receiver<()>,
}

/// `None` ends the thread.
#[derive(Clone)]
struct Queue(SyncSender<Option<Vec<u8>>>);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) -> anyhow::Result<Log> {
    let filter = env::var("ZMCP_LOG")
        .ok()
        .filter(|filter| !filter.is_empty());
    let filter: Targets = filter
        .as_deref()
        .unwrap_or("info")
        .parse()
        .context("ZMCP_LOG is not a log level")?;
    // A word that is no level parses as a module's name, and must not silence the warnings.
    let default_level = filter
        .default_level()
        .unwrap_or(tracing::Level::WARN.into());

    let (sender, lines) = mpsc::sync_channel(QUEUE_LENGTH);
    let (done, flushed) = mpsc::channel();
    let queue = Queue(sender);
    thread::spawn(move || {
        while let Ok(Some(line)) = lines.recv() {
            let _ = io::stderr().write_all(&line);
        }
        drop(done);
    });
    let writer = queue.clone();
    let layer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(move || writer.clone());
    let layer = match format {
        Format::Text => layer.boxed(),
        Format::Json => layer
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .boxed(),
    };
    // A library's messages may quote an upstream's URL, so only those asked for by name are shown.
    let filter = Targets::new()
        .with_target("zmcp", default_level)
        .with_targets(filter);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(layer),
    )?;
    Ok(Log { queue, flushed })
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(Some(line.to_vec()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = self.queue.0.try_send(None);
        let _ = self.flushed.recv_timeout(FLUSH_TIME);
    }
}
