//! Runs code that a model wrote. The host gives each call its own sandboxed worker, limits its
//! memory and disk use, and kills every process that the call started.

mod interpreter;
mod output;
#[cfg(all(test, unix))]
mod tests;

use std::{
    fs,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail};
use interpreter::Language;
use output::Capture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zmcp_plugin_api::{Context, Needs, Settings, plugin, tool};

const LONGEST_PAUSE: Duration = Duration::from_millis(5);

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    #[schemars(range(min = 1))]
    timeout_seconds: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            timeout_seconds: 20,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct RunResult {
    stdout: String,
    stderr: String,
    /// The exit code, or 128 plus the signal's number if a signal ended the program.
    exit_status: i32,
}

// The host extends this description with what the sandbox lets the code access, and adjusts the
// tool's hints to match.
/// Runs a program in a new, empty folder. That folder is removed after the call, so print what you
/// need. Keep files there or in `$TMPDIR`, not in `/tmp`.
#[tool(destructive = false, open_world = false)]
fn run_code(
    language: Language,
    /// The whole program.
    code: String,
    context: &Context,
) -> Result<RunResult> {
    let timeout = Duration::from_secs(context.settings::<Config>()?.timeout_seconds);
    // The host removes the worker's `TMPDIR` after the reply. Removing a large tree here could take
    // so long that the output is lost. The test kit has no host.
    let folder = tempfile::Builder::new()
        .disable_cleanup(!cfg!(test))
        .tempdir()?;
    let (script, working_dir) = (
        folder.path().join(language.file_name()),
        folder.path().join("work"),
    );
    fs::write(&script, language.normalize_line_endings(code))?;
    fs::create_dir(&working_dir)?;
    let mut command = language.command(&working_dir)?;
    let mut child = command
        .arg(script)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("the interpreter cannot be started")?;
    let (stdout, stderr) = (
        Capture::start(child.stdout.take()),
        Capture::start(child.stderr.take()),
    );
    let started = Instant::now();
    let reason = loop {
        if let Some(status) = child.try_wait()? {
            return Ok(RunResult {
                stdout: stdout.finish(),
                stderr: stderr.finish(),
                exit_status: interpreter::shell_exit_code(status),
            });
        } else if stdout.is_over_limit() || stderr.is_over_limit() {
            break format!(
                "printed more than {} MiB of output",
                output::MAX_OUTPUT >> 20
            );
        } else if context.is_cancelled() {
            break "was cancelled".to_owned();
        } else if started.elapsed() > timeout {
            break format!(
                "timed out after {timeout:?} (`timeout_seconds` in the plugin's settings)"
            );
        }
        // Check often at first, so that a quick program is not kept waiting.
        thread::sleep((started.elapsed() / 8).min(LONGEST_PAUSE));
    };
    let _ = child.kill();
    bail!(
        "The code {reason}.\nstdout:\n{}\nstderr:\n{}",
        stdout.finish(),
        stderr.finish()
    )
}

plugin!(
    tools = [run_code],
    needs = Needs::new().untrusted_code(),
    settings = Settings::of::<Config>()
);
