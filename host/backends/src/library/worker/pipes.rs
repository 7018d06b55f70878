//! Moves frames to and from a worker. Nothing that it sends is trusted.

use std::{io, sync::atomic::Ordering::Relaxed};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter},
    process::{ChildStdin, ChildStdout},
    runtime::{Handle, RuntimeFlavor},
    sync::mpsc,
};
use zmcp_common::{os, text::excerpt};
use zmcp_plugin_api::wire::Event;
use zmcp_protocol::{CallError, ErrorKind};
use zmcp_sandbox::Gap;

use super::{Shared, not_started};
use crate::{
    library::frame::{Header, Kind},
    plugin_api::malformed,
    process::Announcement,
};

const BUFFER_SIZE: usize = 64 << 10;

/// Longer URIs are ignored: no resource has one, and queued announcements use memory.
const MAX_URI: usize = 8192;

pub async fn write_frames(
    mut queued: mpsc::UnboundedReceiver<Vec<u8>>,
    stdin: ChildStdin,
) -> io::Result<()> {
    let mut stdin = BufWriter::with_capacity(BUFFER_SIZE, stdin);
    let is_multi_threaded = Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    while let Some(frame) = queued.recv().await {
        if frame.len() > BUFFER_SIZE {
            os::widen_pipe(stdin.get_ref());
        }
        stdin.write_all(&frame).await?;
        // Yield here, or tokio's LIFO slot defeats write batching.
        if queued.is_empty() && is_multi_threaded {
            tokio::task::yield_now().await;
        }
        if queued.is_empty() {
            stdin.flush().await?;
        }
    }
    // Keep the pipe open: closing it ends the worker, which may still be stopping a call.
    std::future::pending().await
}

/// Returns `None` once the pipe closes, or an error if a frame is malformed or reports a failure.
pub async fn read_frames(
    stdout: ChildStdout,
    max_length: usize,
    shared: &Shared,
) -> Option<CallError> {
    let mut stdout = BufReader::with_capacity(BUFFER_SIZE, stdout);
    loop {
        let mut header = [0; Header::SIZE];
        stdout.read_exact(&mut header).await.ok()?;
        let Some(header) =
            Header::decode(header).filter(|header| header.length as usize <= max_length)
        else {
            return Some(malformed());
        };
        let is_large = header.length as usize > BUFFER_SIZE;
        if is_large {
            os::widen_pipe(stdout.get_ref());
            shared.wait_for_memory(header.length as usize).await;
        }
        let mut payload = vec![0; header.length as usize];
        stdout.read_exact(&mut payload).await.ok()?;
        if let Err(failure) = deliver(header, payload, shared).await {
            return Some(failure);
        }
        if is_large {
            // A reply counts towards the memory limit only once its call has taken it.
            tokio::task::yield_now().await;
        } else {
            // One buffer holds hundreds of frames, and a flood of them must not starve other tasks.
            tokio::task::coop::consume_budget().await;
        }
    }
}

async fn deliver(
    Header { kind, call_id, .. }: Header,
    payload: Vec<u8>,
    shared: &Shared,
) -> Result<(), CallError> {
    match kind {
        Kind::Reply => shared.calls.answer(call_id, Ok(payload)),
        Kind::TooLarge => shared.calls.answer(
            call_id,
            Err(ErrorKind::InvalidResult
                .failed("sent a reply that is larger than `limits.message_size` in zmcp.toml")),
        ),
        Kind::Outdated => {
            shared.is_outdated.store(true, Relaxed);
            shared.calls.retire();
            let refusal =
                ErrorKind::Unavailable.refused("must be restarted for a path that was replaced");
            shared.calls.answer(call_id, Err(refusal));
        }
        Kind::Event => match serde_json::from_slice(&payload).map_err(|_| malformed())? {
            Event::ListsChanged => shared.lists_changed.notify_one(),
            Event::ResourceUpdated { uri } if uri.len() > MAX_URI => {}
            Event::ResourceUpdated { uri } => {
                let _ = shared
                    .workers
                    .announcements
                    .send(Announcement::ResourceUpdated {
                        plugin: shared.launch.name.clone(),
                        uri,
                    })
                    .await;
            }
            event => shared.calls.observe(call_id, event),
        },
        Kind::Isolate => {
            let job = serde_json::from_slice(&payload).map_err(|_| malformed())?;
            if let Err(mpsc::error::TrySendError::Full(_)) = shared.jobs.try_send((call_id, job)) {
                return Err(malformed());
            }
        }
        Kind::Gaps => {
            let gaps: Vec<Gap> = serde_json::from_slice(&payload).map_err(|_| malformed())?;
            gaps.into_iter()
                .for_each(|gap| shared.workers.log_once(gap));
        }
        Kind::LoadFailed => {
            let reason = || excerpt(&String::from_utf8_lossy(&payload), 1000).into_owned();
            return Err(not_started(shared.load_failure.get_or_init(reason)));
        }
        Kind::Start | Kind::Describe | Kind::Call | Kind::Cancel | Kind::Isolated | Kind::Probe => {
            return Err(malformed());
        }
    }
    Ok(())
}
