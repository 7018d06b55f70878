//! Runs a server as a child process: uses its pipes as a transport, captures its output for error
//! messages, and stops it.

use std::{
    any::Any, collections::VecDeque, env, ffi::OsString, io, process::Stdio, sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use tokio::{
    io::{AsyncWriteExt, BufReader, BufWriter},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::{Mutex, mpsc},
    task::JoinHandle,
    time::timeout,
};
use zmcp_common::{
    limits::SMALL_MESSAGE,
    lines::{Line, Lines},
    text::{Printable, excerpt},
};

use super::{Transport, pacing::Pacer};
use crate::{Handler, Launched, RequestError, Target, message, peer::Peer};

const STDERR_LINES: usize = 20;
/// A program that prints this many lines before its first message is not an MCP server. After that
/// message it may print what it likes.
const MAX_JUNK_LINES: usize = 10_000;
/// How many messages may wait for the server to read them. Any more wait with their senders.
const QUEUE_LENGTH: usize = 64;
const BUFFER_SIZE: usize = 64 << 10;
/// How long to wait after closing the server's stdin, and again after asking it to stop, before
/// killing it.
const EXIT_TIME: Duration = Duration::from_secs(1);

/// Dropping this ends the server and its process group.
pub struct ServerProcess {
    child: Mutex<(Child, Option<JoinHandle<()>>)>,
    pid: u32,
    time_to_exit: Duration,
    output: Arc<parking_lot::Mutex<CapturedOutput>>,
    /// Set if a [`Launcher`](crate::Launcher) started the process.
    resources: Option<Box<dyn Any + Send + Sync>>,
}

/// What the server has printed besides JSON-RPC, kept for error messages.
#[derive(Default)]
struct CapturedOutput {
    last_stderr: VecDeque<String>,
    first_junk: Option<String>,
    /// Whether error messages must not quote this output.
    is_private: bool,
}

/// Where the lines go that are not JSON-RPC.
#[derive(Clone)]
struct OutputSink {
    captured: Arc<parking_lot::Mutex<CapturedOutput>>,
    on_output: Arc<dyn Fn(&str) + Send + Sync>,
}

impl ServerProcess {
    pub async fn start(
        target: &Target,
        pacer: Pacer,
        handler: Arc<dyn Handler>,
    ) -> Result<(Arc<Peer>, Self)> {
        let mut sink = OutputSink {
            captured: Arc::default(),
            on_output: Arc::new(|_| ()),
        };
        let mut resources = None;
        let mut child = match target {
            Target::Launched(launcher) => {
                let launched: Launched = launcher.launch().await?;
                (sink.on_output, resources) = (launched.on_output, Some(launched.resources));
                launched.child
            }
            Target::ThisProgram(arguments) => {
                let level = env::var_os("ZMCP_LOG").unwrap_or_else(|| "warn".into());
                let mut command = Command::new(env::current_exe()?);
                command.args(arguments).env("ZMCP_LOG", level);
                sink.captured.lock().is_private = true;
                sink.on_output = Arc::new(|line| {
                    let line = format!("{}\n", Printable(line));
                    let _ = io::Write::write_all(&mut io::stderr(), line.as_bytes());
                });
                spawn(command).await?
            }
            Target::Command(words) => spawn_words(words, env::var_os("PATH"), |_| ()).await?,
            Target::Bare {
                command,
                env,
                folder,
            } => {
                let path = env.iter().rfind(|(name, _)| name == "PATH");
                let isolate = |command: &mut Command| {
                    (command.env_clear().envs(env.iter().cloned())).current_dir(folder);
                };
                spawn_words(command, path.map(|(_, path)| path.clone()), isolate).await?
            }
            Target::Url { .. } => unreachable!("a URL is not a process"),
        };
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all three are piped")
        };
        let (lines, queued) = mpsc::channel(QUEUE_LENGTH);
        let peer = Peer::new(Transport::Pipe(lines), pacer, handler);
        // When the connection closes, this task ends, and that closes the server's stdin.
        peer.spawn(async move { _ = write_lines(queued, stdin).await });
        tokio::spawn(read_messages(stdout, peer.clone(), sink.clone()));
        let process = Self {
            pid: child.id().unwrap_or_default(),
            output: sink.captured.clone(),
            child: Mutex::new((child, Some(tokio::spawn(read_stderr(stderr, sink))))),
            resources,
            time_to_exit: match target {
                // Its plugins may be flushing.
                Target::ThisProgram(_) => 3 * EXIT_TIME,
                _ => EXIT_TIME,
            },
        };
        Ok((peer, process))
    }

    pub fn stop_quoting(&self) {
        self.output.lock().is_private = true;
    }

    pub fn last_stderr(&self) -> Vec<String> {
        self.output.lock().last_stderr.iter().cloned().collect()
    }

    /// Stops the server, gracefully if possible. Its stdin must already be closed.
    pub async fn end(&self) {
        if self.resources.is_some() {
            // Its keeper takes the same steps, and also ends whatever the server has started.
            self.exit_within(3 * EXIT_TIME).await;
        } else if self.exit_within(self.time_to_exit).await.is_none() {
            zmcp_sandbox::ask_group_to_stop(self.pid);
            self.exit_within(EXIT_TIME).await;
        }
    }

    pub async fn describe_exit(&self) -> Option<String> {
        let status = self.exit_within(Duration::from_millis(300)).await?;
        Some(zmcp_sandbox::describe_exit(status))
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
        // Killing a keeper would leave the server's own children running. It ends them by itself,
        // since its stdin is closed.
        if self.resources.is_none() {
            zmcp_sandbox::kill_group(self.pid);
        }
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
    if let Some(ending) = process.describe_exit().await {
        reason += &format!("\nIt {ending}.");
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

async fn spawn_words(
    words: &[OsString],
    path: Option<OsString>,
    prepare: impl FnOnce(&mut Command),
) -> Result<Child> {
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let mut command = zmcp_sandbox::user_command(program, path.as_deref());
    prepare(command.args(arguments));
    spawn(command).await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!(
            "cannot start `{}`: it was not found; PATH is {}",
            program.display(),
            path.unwrap_or_default().display()
        ),
        _ => anyhow!("cannot start `{}`: {error}", program.display()),
    })
}

async fn spawn(mut command: Command) -> io::Result<Child> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    zmcp_sandbox::spawn_detached(command).await
}

async fn write_lines(mut queued: mpsc::Receiver<String>, stdin: ChildStdin) -> io::Result<()> {
    let mut stdin = BufWriter::with_capacity(BUFFER_SIZE, stdin);
    while let Some(mut line) = queued.recv().await {
        line.push('\n');
        stdin.write_all(line.as_bytes()).await?;
        if queued.is_empty() {
            stdin.flush().await?;
        }
    }
    Ok(())
}

/// Goes on after the connection has closed, so that a server that prints as it exits is not blocked.
async fn read_messages(stdout: ChildStdout, peer: Arc<Peer>, sink: OutputSink) {
    let max_length = peer.pacer.max_message();
    let mut lines = Lines::new(BufReader::with_capacity(BUFFER_SIZE, stdout), max_length);
    // `None` once there has been a message.
    let mut junk_lines = Some(0);
    while junk_lines < Some(MAX_JUNK_LINES)
        && let Ok(Some(line)) = lines.next().await
    {
        let (junk, weight) = match line {
            Line::Whole(line) if line.trim_ascii().is_empty() => continue,
            Line::Whole(line) => {
                peer.pacer.wait_for_room(line.len()).await;
                if peer.receive(&line, None) {
                    junk_lines = None;
                    if line.len() > SMALL_MESSAGE {
                        // A result counts towards the memory limit only once its call has taken it.
                        drop(line);
                        tokio::task::yield_now().await;
                    }
                    continue;
                }
                (String::from_utf8_lossy(line.trim_ascii()).into_owned(), 1)
            }
            Line::TooLong { head, tail } => {
                if let Some(error) = message::in_place_of_ends(&head, &tail, RequestError::TooLarge)
                {
                    peer.dispatch(error, None);
                    continue;
                }
                let description = format!("a line of more than {} MiB", max_length >> 20);
                (description, MAX_JUNK_LINES)
            }
        };
        (sink.on_output)(&excerpt(&junk, 4096));
        let first = || excerpt(&junk, 200).into_owned();
        sink.captured.lock().first_junk.get_or_insert_with(first);
        junk_lines = junk_lines.map(|count| count + weight);
    }
    peer.close();
}

async fn read_stderr(stderr: ChildStderr, sink: OutputSink) {
    let mut lines = Lines::new(BufReader::new(stderr), 8192);
    while let Ok(Some(Line::Whole(line) | Line::TooLong { head: line, .. })) = lines.next().await {
        let line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        (sink.on_output)(&line);
        // Python and Node point into the line above with these, which a one-line message cannot.
        if line.trim_matches([' ', '^', '~']).is_empty() {
            continue;
        }
        let last = &mut sink.captured.lock().last_stderr;
        if last.len() == STDERR_LINES {
            last.pop_front();
        }
        last.push_back(line);
    }
}
