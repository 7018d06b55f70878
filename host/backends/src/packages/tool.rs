//! Runs uv, npm or an interpreter to its end, outside any sandbox.

use std::{path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{process::Command, time::timeout};

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// How many lines of its errors are quoted.
const ERROR_LINES: usize = 12;

/// Kills a program that nobody waits for any more, with all that it has started.
struct KillOnDrop(Option<u32>);

/// Returns what the command printed on stdout. It inherits this process's environment, where users
/// set their registries, proxies and certificates.
pub async fn run(mut command: Command) -> Result<String> {
    let program = Path::new(command.as_std().get_program());
    let name = program
        .file_stem()
        .unwrap_or_default()
        .display()
        .to_string();
    (command.stdin(Stdio::null()).stdout(Stdio::piped())).stderr(Stdio::piped());
    let child = zmcp_sandbox::spawn_detached(command).await;
    let child = child.with_context(|| format!("cannot start {name}"))?;
    let mut guard = KillOnDrop(child.id());
    let output = timeout(TIME_LIMIT, child.wait_with_output()).await;
    let output =
        output.with_context(|| format!("{name} did not finish within {TIME_LIMIT:?}"))??;
    guard.0 = None;
    let errors = String::from_utf8_lossy(&output.stderr);
    let errors: Vec<&str> = (errors.lines().map(str::trim))
        .filter(|line| !line.is_empty())
        .take(ERROR_LINES)
        .collect();
    ensure!(
        output.status.success(),
        "{name} failed: {}",
        errors.join("\n")
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.into_iter().for_each(zmcp_sandbox::kill_group);
    }
}
