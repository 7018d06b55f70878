//! Runs a plugin's isolated functions in a second worker. They run one at a time, so a crash
//! affects only the function that caused it.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::{sync::mpsc, time::timeout};
use zmcp_plugin_api::wire::{Job, Reply};
use zmcp_protocol::{CallError, ErrorKind};

use super::{Launch, Worker};
use crate::library::{
    frame::{self, Kind},
    private_copy::PrivateCopy,
};
use crate::process::Workers;

/// The limit on queued jobs. Each one blocks a thread in the plugin.
pub const MAX_WAITING: usize = 1 << 16;
const MAX_REPLY: usize = 64 << 20;
/// After this long without a job, the second worker is stopped to free its memory.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Helper {
    workers: Workers,
    library: Arc<PrivateCopy>,
    /// `None` if the first worker may not have a helper, for example because it is itself a helper.
    launch: Option<Arc<Launch>>,
    worker: Option<Arc<Worker>>,
}

impl Helper {
    pub fn new(workers: &Workers, library: &Arc<PrivateCopy>, first: &Launch) -> Self {
        let launch = first
            .is_shared
            .then(|| Arc::new(first.for_helper(MAX_REPLY)));
        Self {
            workers: workers.clone(),
            library: library.clone(),
            launch,
            worker: None,
        }
    }

    pub async fn serve(
        mut self,
        mut jobs: mpsc::Receiver<(u64, Job)>,
        replies: mpsc::UnboundedSender<Vec<u8>>,
    ) {
        loop {
            let next = tokio::select! {
                next = jobs.recv() => next,
                () = tokio::time::sleep(IDLE_TIMEOUT), if self.worker.is_some() => {
                    self.worker = None;
                    continue;
                }
            };
            let Some((id, job)) = next else { return };
            let reply = self
                .run(&job)
                .await
                .unwrap_or_else(|failure| json!(failure).to_string().into());
            let _ = replies.send(frame::encode(Kind::Isolated, id, &reply));
        }
    }

    async fn run(&mut self, job: &Job) -> Result<Vec<u8>, Reply> {
        let unavailable = |reason: &str| {
            Reply::Unavailable(format!("it could not be run in isolation: {reason}"))
        };
        let failed = |error: CallError| match error.kind {
            ErrorKind::InvalidResult => Reply::Failed(format!(
                "gave a result of more than {} MiB",
                MAX_REPLY >> 20
            )),
            ErrorKind::Unavailable | ErrorKind::Stopped => {
                unavailable(&format!("its worker {error}"))
            }
            _ => Reply::Failed(error.message),
        };
        let request = job.request();
        let running = match self
            .worker
            .take()
            .and_then(|worker| worker.send(Kind::Call, request.as_bytes(), None))
        {
            Some(running) => running,
            None => {
                let launch = self
                    .launch
                    .as_ref()
                    .ok_or_else(|| unavailable("it is isolated already"))?;
                let worker = Worker::start(&self.workers, &self.library, launch)
                    .await
                    .map_err(failed)?;
                worker
                    .send_first(Kind::Call, request.as_bytes(), None)
                    .await
                    .map_err(failed)?
            }
        };
        let worker = running.worker.clone();
        let reply = timeout(job.timeout, running.reply()).await;
        let reply = reply.map_err(|_| job.timed_out())?.map_err(failed)?;
        // A panic may have left a lock poisoned or the plugin's state half changed.
        self.worker = Some(worker).filter(|_| !reply.starts_with(b"{\"panicked\""));
        Ok(reply)
    }
}
