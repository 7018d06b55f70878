//! Logs what a plugin prints, under its name, and scans it for the cause of a crash.

use std::time::{Duration, Instant};

use memchr::memmem;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tracing::{Level, enabled, level_filters::LevelFilter};
use zmcp_common::{secrets::Secrets, text::Printable};

use super::grants::Grants;

/// A longer line is logged in pieces.
const MAX_LINE: u64 = 4096;

/// A token bucket limits a worker's output: `BURST` bytes, refilled at `BYTES_PER_SECOND`. A line
/// costs at least `LINE_COST` bytes.
const BURST: f64 = 256e3;
const BYTES_PER_SECOND: f64 = 32e3;
const LINE_COST: usize = 100;

/// How long output is discarded after a worker exceeds the limit.
const MUTE_TIME: Duration = Duration::from_secs(1);

/// What a worker's output has shown.
#[derive(Clone, Copy, Default)]
pub struct Symptoms {
    pub is_flooding: bool,
    /// A stack overflow and a failed allocation both abort, so the exit status cannot tell them
    /// apart.
    pub overflowed_stack: bool,
    pub ran_out_of_memory: bool,
}

/// Writes one worker's lines to the log, within its allowance.
pub struct OutputLog {
    allowance: f64,
    last_line: Instant,
    muted_until: Option<Instant>,
}

impl Default for OutputLog {
    fn default() -> Self {
        Self {
            allowance: BURST,
            last_line: Instant::now(),
            muted_until: None,
        }
    }
}

impl OutputLog {
    /// Returns false if the worker has just exceeded its allowance. Its next lines are then left out.
    pub fn offer(&mut self, grants: &Grants, level: Level, line: &str) -> bool {
        let now = Instant::now();
        if self.muted_until.is_some_and(|end| now < end) {
            return true;
        }
        let (name, text) = (Printable(grants.name()), Printable(line));
        match level {
            Level::ERROR => tracing::error!("[{name}] {text}"),
            Level::WARN => tracing::warn!("[{name}] {text}"),
            Level::INFO => tracing::info!("[{name}] {text}"),
            Level::DEBUG => tracing::debug!("[{name}] {text}"),
            Level::TRACE => tracing::trace!("[{name}] {text}"),
        }
        let earned =
            (now - std::mem::replace(&mut self.last_line, now)).as_secs_f64() * BYTES_PER_SECOND;
        self.allowance = BURST.min(self.allowance + earned) - line.len().max(LINE_COST) as f64;
        if self.allowance < 0.0 {
            tracing::warn!(
                "{} is flooding its output, so some of it is left out",
                Printable(&grants.subject())
            );
            self.muted_until = Some(now + MUTE_TIME);
        }
        self.allowance >= 0.0
    }
}

/// `usual_level` is for a line that names none.
pub async fn log_lines(
    grants: &Grants,
    output: impl AsyncRead + Unpin,
    secrets: &Secrets,
    symptoms: &Mutex<Symptoms>,
    usual_level: Level,
) {
    let mut output = BufReader::with_capacity(64 << 10, output);
    let (mut log, mut line) = (OutputLog::default(), Vec::new());
    let mut unfinished_level = None;
    while let Ok(1..) = (&mut output)
        .take(MAX_LINE)
        .read_until(b'\n', &mut line)
        .await
    {
        symptoms.lock().note(&line, false);
        let (level, text) = unfinished_level
            .map_or_else(|| split_level(&line, usual_level), |level| (level, &line));
        unfinished_level = (!line.ends_with(b"\n")).then_some(level);
        let text = String::from_utf8_lossy(text.trim_ascii_end());
        if !log.offer(grants, level, &secrets.hide(&text)) {
            let _ = tokio::time::timeout(MUTE_TIME, discard(&mut output, symptoms)).await;
        }
        line.clear();
    }
}

/// A line may start with a syslog priority, as systemd reads it. `<8>` is zmcp's own addition.
fn split_level(line: &[u8], usual_level: Level) -> (Level, &[u8]) {
    match line {
        [b'<', b'0'..=b'3', b'>', text @ ..] => (Level::ERROR, text),
        [b'<', b'4', b'>', text @ ..] => (Level::WARN, text),
        [b'<', b'5' | b'6', b'>', text @ ..] => (Level::INFO, text),
        [b'<', b'7', b'>', text @ ..] => (Level::DEBUG, text),
        [b'<', b'8', b'>', text @ ..] => (Level::TRACE, text),
        text => (usual_level, text),
    }
}

/// The lowest level at which a plugin's lines are logged.
pub fn most_verbose_level() -> LevelFilter {
    let levels = [
        (Level::TRACE, enabled!(Level::TRACE)),
        (Level::DEBUG, enabled!(Level::DEBUG)),
        (Level::INFO, enabled!(Level::INFO)),
        (Level::WARN, enabled!(Level::WARN)),
        (Level::ERROR, enabled!(Level::ERROR)),
    ];
    (levels
        .into_iter()
        .find_map(|(level, is_on)| is_on.then_some(level)))
    .into()
}

async fn discard(output: &mut BufReader<impl AsyncRead + Unpin>, symptoms: &Mutex<Symptoms>) {
    while let Ok(chunk @ [_, ..]) = output.fill_buf().await {
        symptoms.lock().note(chunk, true);
        let length = chunk.len();
        output.consume(length);
        // Sleep, so that the plugin blocks on its full pipe and the server can do other work.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

impl Symptoms {
    fn note(&mut self, output: &[u8], is_too_much: bool) {
        self.is_flooding |= is_too_much;
        self.overflowed_stack |= memmem::find(output, b"has overflowed its stack").is_some();
        self.ran_out_of_memory |= memmem::find(output, b"memory allocation of ").is_some();
    }
}
