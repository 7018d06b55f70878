//! Waits until a worker exits or must be killed, cleans up after it, and reports the cause.

use std::{pin::pin, process::ExitStatus, sync::Arc, time::Duration};

use futures_util::future::{join, maybe_done, pending};
use tokio::{sync::mpsc, time::timeout};
use tracing::Level;
use zmcp_common::{os, text::Printable};
use zmcp_protocol::ErrorKind;
use zmcp_sandbox::{Exceeded, MAX_FILES, MAX_FOLDER_DEPTH, MAX_PROCESSES};

use super::{Launch, Shared, launch::Launched, pipes, stopped};
use crate::{library::worker_process::STOP_TIME, process::output};

/// How long the pipes of a dead worker may stay open, held by a program that it started.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// How long a keeper (a worker's supervising process) has to kill the programs that the worker
/// started.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn watch(
    Launched {
        mut child,
        start,
        folder,
    }: Launched,
    shared: Arc<Shared>,
    queued: mpsc::UnboundedReceiver<Vec<u8>>,
) {
    let pid = child.id();
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        unreachable!("all three are piped")
    };
    let writer = tokio::spawn(pipes::write_frames(queued, stdin));
    let for_log = shared.clone();
    let mut logger = tokio::spawn(async move {
        let Launch {
            grants,
            secrets,
            debug,
            ..
        } = &*for_log.launch;
        // zmcp's own commands show only warnings, and whoever is debugging wants to see what it prints.
        let level = if *debug { Level::WARN } else { Level::INFO };
        output::log_lines(grants, stderr, secrets, &for_log.symptoms, level).await
    });
    let mut reading = pin!(maybe_done(pipes::read_frames(
        stdout,
        start.max_reply,
        &shared
    )));
    let was_asked_to_end = tokio::select! {
        () = &mut reading => false,
        _ = child.wait() => false,
        () = shared.calls.over.cancelled() => true,
    };
    // From here on, new calls go to another worker.
    shared.calls.retire();
    // Closing the pipe tells a keeper to kill the worker's processes.
    writer.abort();
    let mut time_to_exit = Duration::ZERO;
    if start.hooks.stop {
        time_to_exit += 2 * STOP_TIME;
        // Its callers need not wait while it flushes.
        if was_asked_to_end {
            shared.calls.fail_all(&stopped());
        }
    }
    if start.needs_keeper() {
        time_to_exit += KEEPER_TIMEOUT;
    }
    if !time_to_exit.is_zero() {
        tokio::select! {
            _ = timeout(time_to_exit, child.wait()) => {}
            // Keep reading, or a full pipe could hold it up.
            _ = join(&mut reading, pending::<()>()) => {}
        }
    }
    pid.inspect(|&pid| zmcp_sandbox::kill_group(pid));
    // It may have left its group.
    let _ = child.start_kill();
    // Read the replies and output that the worker sent before it died.
    let _ = timeout(DRAIN_TIMEOUT, async {
        tokio::join!(&mut reading, &mut logger)
    })
    .await;
    logger.abort();

    let status = child.wait().await;
    if start.untrusted_code.is_some()
        && let Some(limit) = status
            .as_ref()
            .ok()
            .copied()
            .and_then(Exceeded::from_status)
    {
        let _ = shared
            .exceeded_limit
            .set(explain_limit(limit, &shared.launch));
    }
    let failure = match reading.take_output().flatten() {
        Some(reported) => reported,
        None if was_asked_to_end => stopped(),
        None => ErrorKind::BackendFailed.failed(status.map_or_else(
            |error| format!("was lost: {error}"),
            |status| explain_exit(status, &shared),
        )),
    };
    if failure.kind == ErrorKind::BackendFailed {
        tracing::warn!("the plugin `{}` {failure}", Printable(&shared.launch.name));
    }
    shared
        .calls
        .fail_all(shared.failure.get_or_init(|| failure));
    os::blocking(move || drop(folder)).await;
    shared.ended.cancel();
}

fn explain_exit(status: ExitStatus, shared: &Shared) -> String {
    let symptoms = *shared.symptoms.lock();
    if symptoms.overflowed_stack {
        "crashed with a stack overflow".to_owned()
    } else if let Some(limit) = shared.exceeded_limit.get() {
        limit.clone()
    } else if symptoms.ran_out_of_memory {
        explain_limit(Exceeded::Memory, &shared.launch)
    } else {
        zmcp_sandbox::describe_exit(status)
    }
}

fn explain_limit(
    limit: Exceeded,
    Launch {
        name, memory, disk, ..
    }: &Launch,
) -> String {
    match limit {
        Exceeded::Processes => format!("started more than {MAX_PROCESSES} processes"),
        Exceeded::Memory => format!(
            "ran out of memory at its limit of {memory} (`plugins.{name}.memory` in zmcp.toml)"
        ),
        Exceeded::Disk => {
            format!("wrote more than {disk} to files (`plugins.{name}.disk` in zmcp.toml)")
        }
        Exceeded::Files => format!(
            "made more than {MAX_FILES} files, or folders more than {MAX_FOLDER_DEPTH} deep"
        ),
        Exceeded::Time => format!(
            "timed out (`plugins.{name}.timeout`, or else `limits.call_timeout`, in zmcp.toml)"
        ),
    }
}
