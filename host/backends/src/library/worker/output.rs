//! Logs what a plugin prints, under its name, and scans it for the cause of a crash.

use std::time::{Duration, Instant};

use memchr::memmem;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use zmcp_common::{secrets::Secrets, text::Printable};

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

pub async fn log_lines(
    plugin: &str,
    output: impl AsyncRead + Unpin,
    secrets: &Secrets,
    symptoms: &Mutex<Symptoms>,
) {
    let mut output = BufReader::with_capacity(64 << 10, output);
    let (mut allowance, mut last_line, mut line) = (BURST, Instant::now(), Vec::new());
    while let Ok(length @ 1..) = (&mut output)
        .take(MAX_LINE)
        .read_until(b'\n', &mut line)
        .await
    {
        symptoms.lock().note(&line, false);
        tracing::info!(
            "[{}] {}",
            Printable(plugin),
            Printable(&secrets.hide(&String::from_utf8_lossy(line.trim_ascii_end())))
        );
        line.clear();
        let earned = std::mem::replace(&mut last_line, Instant::now())
            .elapsed()
            .as_secs_f64()
            * BYTES_PER_SECOND;
        allowance = BURST.min(allowance + earned) - length.max(LINE_COST) as f64;
        if allowance < 0.0 {
            tracing::warn!(
                "the plugin `{}` is flooding its output, so some of it is left out",
                Printable(plugin)
            );
            let _ = tokio::time::timeout(MUTE_TIME, discard(&mut output, symptoms)).await;
        }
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
