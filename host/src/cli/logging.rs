//! Writes the log to stderr from a dedicated thread. If a client never reads stderr, log lines are
//! dropped and the server does not stall.

use std::{env, io, mem, sync::mpsc, thread, time::Duration};

use anyhow::Context;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{filter::Targets, prelude::*};

/// Lines beyond this many are dropped.
const QUEUE_LENGTH: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// Dropping this flushes the queued lines.
pub struct Log(Option<WorkerGuard>);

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
    // A word that is not a level parses as a module name, which must not silence warnings.
    let default_level = filter
        .default_level()
        .unwrap_or(tracing::Level::WARN.into());

    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(QUEUE_LENGTH)
        .finish(io::stderr());
    let layer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(writer);
    let layer = match format {
        Format::Text => layer.boxed(),
        Format::Json => layer
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .boxed(),
    };
    // A dependency's messages may quote an upstream's URL, so they are shown only if `ZMCP_LOG`
    // names that dependency.
    let filter = Targets::new()
        .with_target("zmcp", default_level)
        .with_targets(filter);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(layer),
    )?;
    Ok(Log(Some(guard)))
}

impl Drop for Log {
    fn drop(&mut self) {
        // If the queue is full, dropping the guard prints to stdout, which may carry the protocol.
        // So it is dropped on another thread, with stdout locked for the rest of the process's
        // life.
        mem::forget(io::stdout().lock());
        let (guard, (done, flushed)) = (self.0.take(), mpsc::channel::<()>());
        thread::spawn(move || drop((guard, done)));
        let _ = flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}
