//! Waits until a worker exits or must be killed, cleans up after it, and reports the cause.

use std::{pin::pin, process::ExitStatus, sync::Arc, time::Duration};

use futures_util::future::maybe_done;
use tokio::{process::Child, sync::mpsc, time::timeout};
use zmcp_common::{os, text::Printable, units::Size};
use zmcp_protocol::ErrorKind;

use super::{Shared, output, pipes, stopped};
use crate::library::{frame::Start, scratch::Scratch};

/// How long the pipes of a dead worker may stay open, held by a program that it started.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// How long a keeper (a worker's supervising process) has to kill the programs that the worker
/// started.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Process {
    pub child: Child,
    pub start: Start,
    pub memory: Size,
    pub scratch: Option<Scratch>,
    pub shared: Arc<Shared>,
}

impl Process {
    pub async fn watch(mut self, queued: mpsc::UnboundedReceiver<Vec<u8>>) {
        let (pid, shared) = (self.child.id(), self.shared.clone());
        let pipes = (
            self.child.stdin.take(),
            self.child.stdout.take(),
            self.child.stderr.take(),
        );
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all three are piped")
        };
        let writer = tokio::spawn(pipes::write_frames(queued, stdin));
        let for_log = shared.clone();
        let mut logger = tokio::spawn(async move {
            output::log_lines(&for_log.name, stderr, &for_log.secrets, &for_log.symptoms).await
        });
        let mut reading = pin!(maybe_done(pipes::read_frames(
            stdout,
            self.start.max_reply,
            &shared
        )));
        let was_asked_to_end = tokio::select! {
            () = &mut reading => false,
            _ = self.child.wait() => false,
            () = shared.calls.over.cancelled() => true,
        };
        // From here on, new calls go to another worker.
        shared.calls.retire();
        // Closing the pipe tells a keeper to kill the worker's processes.
        writer.abort();
        if self.start.needs_keeper() {
            let _ = timeout(KEEPER_TIMEOUT, self.child.wait()).await;
        }
        pid.inspect(|&pid| zmcp_sandbox::kill_group(pid));
        // Read the replies and output that the worker sent before it died.
        let _ = timeout(DRAIN_TIMEOUT, async {
            tokio::join!(&mut reading, &mut logger)
        })
        .await;
        logger.abort();

        let status = self.child.wait().await;
        let failure = match reading.take_output().flatten() {
            Some(reported) => reported,
            None if was_asked_to_end => stopped(),
            None => ErrorKind::BackendFailed.failed(status.map_or_else(
                |error| format!("was lost: {error}"),
                |status| self.explain(status),
            )),
        };
        if failure.kind == ErrorKind::BackendFailed {
            tracing::warn!("the plugin `{}` {failure}", Printable(&shared.name));
        }
        shared
            .calls
            .fail_all(shared.failure.get_or_init(|| failure));
        os::blocking(move || drop(self.scratch)).await;
        shared.ended.cancel();
    }

    fn explain(&self, status: ExitStatus) -> String {
        let symptoms = *self.shared.symptoms.lock();
        if symptoms.overflowed_stack {
            "crashed with a stack overflow".to_owned()
        } else if self.start.runs_untrusted_code
            && status.code() == Some(zmcp_sandbox::EXCEEDED_STATUS)
        {
            format!(
                "started too many processes, or they took more memory than {} (`plugins.{}.memory` in zmcp.toml)",
                self.memory, self.shared.name
            )
        } else if symptoms.ran_out_of_memory {
            format!(
                "ran out of memory at its limit of {} (`plugins.{}.memory` in zmcp.toml)",
                self.memory, self.shared.name
            )
        } else {
            zmcp_sandbox::describe_exit(status)
        }
    }
}
