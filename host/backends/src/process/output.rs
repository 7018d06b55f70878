//! Logs what a plugin prints, under its name, and scans it for the cause of a crash.

use std::time::{Duration, Instant};

use memchr::memmem;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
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
    pub fn offer(&mut self, grants: &Grants, line: &str) -> bool {
        let now = Instant::now();
        if self.muted_until.is_some_and(|end| now < end) {
            return true;
        }
        tracing::info!("[{}] {}", Printable(grants.name()), Printable(line));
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

pub async fn log_lines(
    grants: &Grants,
    output: impl AsyncRead + Unpin,
    secrets: &Secrets,
    symptoms: &Mutex<Symptoms>,
) {
    let mut output = BufReader::with_capacity(64 << 10, output);
    let (mut log, mut line) = (OutputLog::default(), Vec::new());
    while let Ok(1..) = (&mut output)
        .take(MAX_LINE)
        .read_until(b'\n', &mut line)
        .await
    {
        symptoms.lock().note(&line, false);
        if !log.offer(
            grants,
            &secrets.hide(&String::from_utf8_lossy(line.trim_ascii_end())),
        ) {
            let _ = tokio::time::timeout(MUTE_TIME, discard(&mut output, symptoms)).await;
        }
        line.clear();
    }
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
