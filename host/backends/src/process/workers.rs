//! What all the workers of one server share.

use std::{collections::BTreeSet, io::Write, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::mpsc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use zmcp_common::{limits::Buffers, text::Printable};
use zmcp_config::Config;
use zmcp_sandbox::Gap;

use super::flushes::Flushes;

/// A notification from a plugin that is not tied to a call.
pub enum Announcement {
    /// The offer of some plugin or upstream has changed.
    OfferChanged,
    ResourceUpdated {
        plugin: String,
        uri: String,
    },
}

#[derive(Clone)]
pub struct Workers {
    pub(crate) cache: PathBuf,
    pub(crate) buffers: Arc<Buffers>,
    pub(crate) tasks: TaskTracker,
    pub(crate) flushes: Flushes,
    pub(crate) stopping: CancellationToken,
    pub(crate) announcements: mpsc::Sender<Announcement>,
    /// Connections run on the same runtime as calls, so that a call need not switch threads.
    pub(crate) runtime: Handle,
    /// Whether someone at a terminal is waiting for servers to be installed and started.
    pub shows_progress: bool,
    /// Whether a server may be started for its lists or its subscribers, when nobody has asked for that.
    pub works_in_background: bool,
    gaps: Arc<Mutex<BTreeSet<Gap>>>,
}

impl Workers {
    /// Call this on the runtime that will make the calls.
    ///
    /// The channel is bounded, so a plugin that announces faster than the receiver reads must wait.
    pub fn new(config: &Config, buffers: Arc<Buffers>) -> (Self, mpsc::Receiver<Announcement>) {
        let (announcements, receiver) = mpsc::channel(256);
        let (tasks, stopping) = (TaskTracker::new(), CancellationToken::new());
        (
            Self {
                cache: config.places.cache.clone(),
                buffers,
                tasks,
                flushes: Flushes::default(),
                stopping,
                announcements,
                runtime: Handle::current(),
                shows_progress: false,
                works_in_background: true,
                gaps: Arc::default(),
            },
            receiver,
        )
    }

    /// Ends every worker, and waits until they are gone.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Returns the sandbox restrictions that workers have so far reported as not enforced.
    pub fn gaps(&self) -> Vec<Gap> {
        self.gaps.lock().iter().copied().collect()
    }

    /// `step` is a phrase such as "starting the upstream `git`".
    pub(crate) fn report_progress(&self, step: &str) {
        if self.shows_progress {
            let _ = writeln!(std::io::stderr(), "zmcp: {}...", Printable(step));
        } else {
            tracing::info!("{}", Printable(step));
        }
    }

    pub(crate) fn log_once(&self, gap: Gap) {
        if self.gaps.lock().insert(gap) {
            tracing::warn!("this system cannot {gap}");
        }
    }
}
