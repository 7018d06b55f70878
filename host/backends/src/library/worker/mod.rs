//! One worker process, from the host's side: starts it and carries calls to it.

mod calls;
mod jobs;
mod launch;
mod pipes;
mod watch;

use std::{
    fmt::Display,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedMutexGuard, mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use zmcp_common::{os, text::Printable};
use zmcp_pipeline::Observer;
use zmcp_plugin_api::wire::{Description, Job, Spec};
use zmcp_protocol::{CallError, ErrorKind};

use self::calls::{Calls, RawReply};
use super::{
    frame::{self, Kind},
    private_copy::PrivateCopy,
};
use crate::process::{Workers, denials::Denials, output::Symptoms};
pub use launch::Launch;

/// The load timeout. It is short, because loading is quick and the first tool list waits for it.
pub const LOAD_TIMEOUT: Duration = Duration::from_secs(5);

/// The load timeout of a plugin that may ask a database or a remote service for its lists.
const LIST_TIMEOUT: Duration = Duration::from_secs(30);

/// The grace period for a cancelled call.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// A handle to a worker process. Dropping it retires the worker.
pub struct Worker {
    pub pid: u32,
    /// The channel is unbounded, but `limits.calls_in_flight` limits the calls, and a worker that
    /// stops reading them is soon retired.
    frames: mpsc::UnboundedSender<Vec<u8>>,
    shared: Arc<Shared>,
}

/// The state shared with the tasks that serve a worker's pipes.
struct Shared {
    launch: Arc<Launch>,
    calls: Calls,
    lists_changed: Notify,
    jobs: mpsc::Sender<(u64, Job)>,
    /// Cancelled once the process has exited and been cleaned up.
    ended: CancellationToken,
    /// Incremented when the reader pauses for memory and when it resumes, so odd means paused.
    pauses: AtomicU64,
    /// Why it ended.
    failure: OnceLock<CallError>,
    /// Why the library cannot be used, if the worker has reported that.
    load_failure: OnceLock<String>,
    exceeded_limit: OnceLock<String>,
    is_outdated: AtomicBool,
    denials: Denials,
    symptoms: Mutex<Symptoms>,
    workers: Workers,
}

/// A request that has been sent. Dropping it asks the plugin to stop.
pub struct Running {
    pub worker: Arc<Worker>,
    pub call_id: u64,
    answer: oneshot::Receiver<RawReply>,
}

impl Worker {
    /// Does not wait for the library to load. Calls queue in the pipe until it has.
    pub async fn start(
        workers: &Workers,
        library: &Arc<PrivateCopy>,
        launch: &Arc<Launch>,
    ) -> Result<Arc<Self>, CallError> {
        let (workers, library, launch) = (workers.clone(), library.clone(), launch.clone());
        // The new worker may read what an old one has yet to save.
        let flush_lock = match launch.takes_shared_calls() {
            true => Some(workers.flushes.lock(&launch.name).await),
            false => None,
        };
        let flush_lock = flush_lock.filter(|_| launch.hooks.stop);
        // So that `Workers::stop` also waits for a worker that is still being started.
        let starting = workers.tasks.token();
        let spawned = os::blocking(move || {
            let _starting = starting;
            Self::spawn(&workers, &library, &launch, flush_lock)
        });
        spawned.await.map_err(not_started)
    }

    fn spawn(
        workers: &Workers,
        library: &Arc<PrivateCopy>,
        launch: &Arc<Launch>,
        flush_lock: Option<OwnedMutexGuard<()>>,
    ) -> io::Result<Arc<Self>> {
        let (jobs, queued_jobs) = mpsc::channel(jobs::MAX_WAITING);
        let shared = Arc::new(Shared {
            jobs,
            ended: CancellationToken::new(),
            launch: launch.clone(),
            calls: Calls::new(workers.stopping.child_token()),
            lists_changed: Notify::new(),
            pauses: AtomicU64::new(0),
            failure: OnceLock::new(),
            load_failure: OnceLock::new(),
            exceeded_limit: OnceLock::new(),
            is_outdated: AtomicBool::new(false),
            denials: Denials::default(),
            symptoms: Mutex::default(),
            workers: workers.clone(),
        });
        let launched = launch.spawn(library, &shared)?;
        let (frames, queued) = mpsc::unbounded_channel();
        let _ = frames.send(frame::encode(
            Kind::Start,
            0,
            &serde_json::to_vec(&launched.start)?,
        ));
        let helper = jobs::Helper::new(workers, library, launch);
        tokio::spawn(
            shared
                .calls
                .over
                .clone()
                .run_until_cancelled_owned(helper.serve(queued_jobs, frames.clone())),
        );
        let worker = Self {
            pid: launched.child.id().unwrap_or_default(),
            frames,
            shared: shared.clone(),
        };
        workers.tasks.spawn(async move {
            watch::watch(launched, shared, queued).await;
            drop(flush_lock);
        });
        Ok(Arc::new(worker))
    }

    /// Sends a request. Returns `None`, without sending it, if the worker accepts no more calls.
    pub fn send(
        self: &Arc<Self>,
        kind: Kind,
        payload: &[u8],
        observer: Option<Observer>,
    ) -> Option<Running> {
        let (call_id, answer) = self.shared.calls.add(kind == Kind::Call, observer)?;
        // Ignore a send error: when a worker exits, all of its calls are failed anyway.
        let _ = self.frames.send(frame::encode(kind, call_id, payload));
        Some(Running {
            worker: self.clone(),
            call_id,
            answer,
        })
    }

    /// Like [`Worker::send`], for a new worker. If that has ended already, the error says why.
    pub async fn send_first(
        self: &Arc<Self>,
        kind: Kind,
        payload: &[u8],
        observer: Option<Observer>,
    ) -> Result<Running, CallError> {
        if let Some(running) = self.send(kind, payload, observer) {
            return Ok(running);
        }
        self.shared.ended.cancelled().await;
        let failure = self.shared.failure.get().cloned().unwrap_or_else(stopped);
        Err(failure.kind.refused(failure.message))
    }

    /// Asks for the plugin's spec. A worker that does not return it in time is killed. The error
    /// gives the reason and its fix.
    pub async fn describe(self: &Arc<Self>) -> Result<Spec, String> {
        let asking = async {
            self.send_first(Kind::Describe, &[], None)
                .await?
                .reply()
                .await
        };
        let time = match self.shared.launch.hooks.describe {
            true => LIST_TIMEOUT,
            false => LOAD_TIMEOUT,
        };
        let reply = tokio::select! {
            reply = asking => Some(reply),
            () = self.shared.sleep_unpaused(time) => None,
        };
        let reason = match reply {
            Some(Ok(json)) => match serde_json::from_slice(&json) {
                Ok(Description::Spec(spec)) => return Ok(*spec),
                Ok(Description::Failed(message)) => format!("it failed while loading: {message}"),
                Err(error) => format!("its spec is malformed: {error}"),
            },
            Some(Err(error)) => {
                return Err(self
                    .shared
                    .load_failure
                    .get()
                    .cloned()
                    .unwrap_or_else(|| format!("it {error} while loading")));
            }
            None => format!("it did not load within {time:?}"),
        };
        // Other calls may have run concurrently with the failed `describe`.
        self.shared
            .calls
            .fail_all(&ErrorKind::BackendFailed.failed(not_started(&reason).message));
        Err(reason)
    }

    /// Returns once the worker has entered its sandbox and reported what is not enforced. No
    /// library is loaded.
    pub async fn probe(self: &Arc<Self>) -> Result<(), CallError> {
        let asking = async { self.send_first(Kind::Probe, &[], None).await?.reply().await };
        let late = |_| not_started(format!("it did not answer within {LOAD_TIMEOUT:?}"));
        timeout(LOAD_TIMEOUT, asking).await.map_err(late)?.map(drop)
    }

    /// Resolves to true when the plugin reports that its lists have changed, or to false when the
    /// worker ends. The future does not keep the worker alive.
    pub fn lists_changed(&self) -> impl Future<Output = bool> + use<> {
        let shared = self.shared.clone();
        async move {
            shared
                .calls
                .over
                .run_until_cancelled(shared.lists_changed.notified())
                .await
                .is_some()
        }
    }

    pub fn retire(&self) {
        self.shared.calls.retire();
    }

    /// Retires the worker, and waits until it has exited and been cleaned up.
    pub async fn end(&self) {
        self.retire();
        self.shared.ended.cancelled().await;
    }

    /// Whether the worker has passed on a call without running it, because a granted path was
    /// replaced.
    pub fn is_outdated(&self) -> bool {
        self.shared.is_outdated.load(Relaxed)
    }

    /// Explains what the sandbox refused while this call was the only one running.
    pub fn note_on_denials(&self, call_id: u64) -> Option<String> {
        self.shared.denials.note_on(call_id)
    }

    /// For a worker that has ended: the limit for which its programs were killed, as a phrase to
    /// follow the plugin's name.
    pub fn exceeded_limit(&self) -> Option<&str> {
        self.shared.exceeded_limit.get().map(String::as_str)
    }

    pub fn is_flooding(&self) -> bool {
        self.shared.symptoms.lock().is_flooding
    }
}

impl Shared {
    /// Pauses the reader until there is memory for a frame. The worker then waits on its full pipe.
    async fn wait_for_memory(&self, length: usize) {
        let room = || self.workers.buffers.pace(length);
        if room().now_or_never().is_none() {
            self.pauses.fetch_add(1, Relaxed);
            self.calls.over.run_until_cancelled(room()).await;
            self.pauses.fetch_add(1, Relaxed);
        }
    }

    /// Sleeps for `time`, and starts again if the reader was paused, since the worker cannot reply
    /// during a pause.
    async fn sleep_unpaused(&self, time: Duration) {
        loop {
            let pauses = self.pauses.load(Relaxed);
            sleep(time).await;
            if pauses.is_multiple_of(2) && self.pauses.load(Relaxed) == pauses {
                return;
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.retire();
    }
}

impl Running {
    pub async fn reply(mut self) -> RawReply {
        (&mut self.answer).await.unwrap_or_else(|_| Err(stopped()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.answer.is_terminated() || !self.worker.shared.calls.abandon(self.call_id) {
            return;
        }
        let (call_id, shared) = (self.call_id, self.worker.shared.clone());
        let _ = self
            .worker
            .frames
            .send(frame::encode(Kind::Cancel, call_id, &[]));
        tokio::spawn(async move {
            shared.sleep_unpaused(CANCEL_TIMEOUT).await;
            if shared.calls.give_up_on(call_id) {
                tracing::warn!(
                    "the plugin `{}` did not stop a call when asked to, so its worker is replaced",
                    Printable(&shared.launch.name)
                );
            }
        });
    }
}

/// As in every worker error, the message is a phrase to follow the plugin's name.
pub fn not_started(reason: impl Display) -> CallError {
    ErrorKind::Unavailable.refused(format!("could not be started: {reason}"))
}

fn stopped() -> CallError {
    ErrorKind::Stopped.failed("was ended, because the server is stopping")
}
