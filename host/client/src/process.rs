//! Runs a server as a child process: uses its pipes as a transport, captures its output for error
//! messages, and stops it.

use std::{
    collections::VecDeque, env, ffi::OsString, io, path::Path, pin::Pin, process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use futures_util::{
    Sink, StreamExt, sink,
    stream::{self, BoxStream},
};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::Mutex,
    task::JoinHandle,
    time::timeout,
};
use zmcp_common::{
    lines::{Line, Lines},
    text::{Printable, excerpt},
};

use super::{
    Shared,
    pacing::{self, Pacer},
};

const STDERR_LINES: usize = 20;
/// Some stdout that is not JSON-RPC, such as a banner, is tolerated. A program that prints this
/// many such lines is not an MCP server.
const MAX_JUNK_LINES: usize = 1000;
/// How long to wait after closing the server's stdin, and again after asking it to stop, before
/// killing it.
const EXIT_TIME: Duration = Duration::from_secs(1);

/// A sink and a stream, which rmcp accepts as a transport.
pub type Transport<E> = (
    Pin<Box<dyn Sink<ClientJsonRpcMessage, Error = E> + Send>>,
    BoxStream<'static, ServerJsonRpcMessage>,
);

/// Dropping this kills the server and its process group.
pub struct ServerProcess {
    child: Mutex<(Child, Option<JoinHandle<()>>)>,
    pid: u32,
    output: Shared<CapturedOutput>,
}

/// What the server has printed besides JSON-RPC, kept for error messages.
#[derive(Default)]
struct CapturedOutput {
    last_stderr: VecDeque<String>,
    first_junk: Option<String>,
    junk_lines: usize,
    /// Whether error messages must not quote this output.
    is_private: bool,
}

impl ServerProcess {
    pub async fn start(
        command: &[OsString],
        bare: Option<(&[(OsString, OsString)], &Path)>,
        pacer: Pacer,
    ) -> Result<(Self, Transport<io::Error>)> {
        let (program, arguments) = command.split_first().context("the command is empty")?;
        let own_path = bare.map(|(env, _)| {
            env.iter()
                .rfind(|(name, _)| name == "PATH")
                .map(|(_, path)| path.clone())
        });
        let path = own_path.unwrap_or_else(|| env::var_os("PATH"));
        let mut command = zmcp_sandbox::user_command(program, path.as_deref());
        if let Some((env, folder)) = bare {
            command
                .env_clear()
                .envs(env.iter().cloned())
                .current_dir(folder);
        }
        command.args(arguments);
        Self::spawn(command, false, pacer)
            .await
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => {
                    let path = path.unwrap_or_default();
                    anyhow!(
                        "cannot start `{}`: it was not found; PATH is {}",
                        program.display(),
                        path.display()
                    )
                }
                _ => anyhow!("cannot start `{}`: {error}", program.display()),
            })
    }

    pub async fn start_this_program(
        arguments: &[OsString],
        pacer: Pacer,
    ) -> Result<(Self, Transport<io::Error>)> {
        let level = env::var_os("ZMCP_LOG").unwrap_or_else(|| "warn".into());
        let mut command = Command::new(env::current_exe()?);
        command.args(arguments).env("ZMCP_LOG", level);
        Ok(Self::spawn(command, true, pacer).await?)
    }

    async fn spawn(
        mut command: Command,
        shows_stderr: bool,
        pacer: Pacer,
    ) -> io::Result<(Self, Transport<io::Error>)> {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = zmcp_sandbox::spawn_detached(command).await?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all three are piped")
        };
        let output = Shared::<CapturedOutput>::default();
        let stderr_task = tokio::spawn(read_stderr(stderr, output.clone(), shows_stderr));
        let transport = (
            Box::pin(sink::unfold(stdin, send)) as _,
            messages(stdout, output.clone(), pacer),
        );
        Ok((
            Self {
                pid: child.id().unwrap_or_default(),
                child: Mutex::new((child, Some(stderr_task))),
                output,
            },
            transport,
        ))
    }

    pub fn stop_quoting(&self) {
        self.output.lock().is_private = true;
    }

    pub fn last_stderr(&self) -> Vec<String> {
        self.output.lock().last_stderr.iter().cloned().collect()
    }

    /// Stops the server, gracefully if possible. Its stdin must already be closed.
    pub async fn end(self) {
        if self.exit_within(EXIT_TIME).await.is_none() {
            zmcp_sandbox::ask_group_to_stop(self.pid);
            self.exit_within(EXIT_TIME).await;
        }
    }

    /// Waits for the server to exit, and then for the rest of its stderr. Returns `None` on a
    /// timeout.
    async fn exit_within(&self, time_limit: Duration) -> Option<std::process::ExitStatus> {
        let (child, stderr_task) = &mut *self.child.lock().await;
        let status = timeout(time_limit, child.wait()).await.ok()?.ok()?;
        if let Some(stderr_task) = stderr_task.take() {
            let _ = timeout(Duration::from_millis(200), stderr_task).await;
        }
        Some(status)
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        zmcp_sandbox::kill_group(self.pid);
    }
}

/// Makes an error from `reason`, adding the server's exit status and captured output.
pub async fn with_diagnostics(
    process: Option<&ServerProcess>,
    mut reason: String,
) -> anyhow::Error {
    let Some(process) = process else {
        return anyhow!(reason);
    };
    if let Some(status) = process.exit_within(Duration::from_millis(300)).await {
        reason += &format!("\nIt {}.", zmcp_sandbox::describe_exit(status));
    }
    let output = process.output.lock();
    if output.is_private {
        return anyhow!(reason);
    }
    if let Some(junk) = &output.first_junk {
        reason += &format!("\nIt printed something other than JSON-RPC on stdout: {junk}");
    }
    if !output.last_stderr.is_empty() {
        reason += "\nIts stderr ended with:";
        output
            .last_stderr
            .iter()
            .for_each(|line| reason += &format!("\n  {line}"));
    }
    anyhow!(reason)
}

async fn send(mut stdin: ChildStdin, message: ClientJsonRpcMessage) -> io::Result<ChildStdin> {
    let mut line = serde_json::to_vec(&message)?;
    line.push(b'\n');
    stdin.write_all(&line).await?;
    Ok(stdin)
}

fn messages(
    stdout: ChildStdout,
    output: Shared<CapturedOutput>,
    pacer: Pacer,
) -> BoxStream<'static, ServerJsonRpcMessage> {
    let lines = Lines::new(
        BufReader::with_capacity(64 << 10, stdout),
        pacer.max_message(),
    );
    let next = async |(mut lines, output, pacer): (Lines<_>, Shared<CapturedOutput>, Pacer)| loop {
        let parsed = match lines.next().await.ok()?? {
            Line::Whole(line) if line.trim_ascii().is_empty() => continue,
            Line::Whole(line) => {
                pacer.wait_for_room(line.len()).await;
                let junk = || excerpt(String::from_utf8_lossy(&line).trim(), 200).into_owned();
                pacer.parse(&line).ok_or_else(|| (junk(), 1))
            }
            Line::TooLong { head, tail } => pacing::too_large(&head, &tail).ok_or_else(|| {
                (
                    format!("a line of more than {} MiB", pacer.max_message() >> 20),
                    MAX_JUNK_LINES,
                )
            }),
        };
        let (junk, weight) = match parsed {
            Ok(message) => return Some((message, (lines, output, pacer))),
            Err(junk) => junk,
        };
        let mut output = output.lock();
        output.first_junk.get_or_insert(junk);
        output.junk_lines += weight;
        if output.junk_lines >= MAX_JUNK_LINES {
            return None;
        }
    };
    stream::unfold((lines, output, pacer), next).fuse().boxed()
}

async fn read_stderr(stderr: ChildStderr, output: Shared<CapturedOutput>, is_shown: bool) {
    let mut lines = Lines::new(BufReader::new(stderr), 8192);
    while let Ok(Some(Line::Whole(line) | Line::TooLong { head: line, .. })) = lines.next().await {
        let line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        if is_shown {
            let _ = io::Write::write_all(
                &mut io::stderr(),
                format!("{}\n", Printable(&line)).as_bytes(),
            );
            continue;
        }
        let last = &mut output.lock().last_stderr;
        if last.len() == STDERR_LINES {
            last.pop_front();
        }
        last.push_back(line);
    }
}
