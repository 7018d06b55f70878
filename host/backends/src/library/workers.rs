//! What all the workers of one server share.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use zmcp_common::limits::Buffers;
use zmcp_config::Config;
use zmcp_sandbox::Gap;

/// A notification from a plugin that is not tied to a call.
pub enum Announcement {
    /// Some plugin's spec has changed.
    SpecChanged,
    ResourceUpdated {
        plugin: String,
        uri: String,
    },
}

#[derive(Clone)]
pub struct Workers {
    pub(super) cache: PathBuf,
    pub(super) buffers: Arc<Buffers>,
    pub(super) tasks: TaskTracker,
    pub(super) stopping: CancellationToken,
    pub(super) announcements: mpsc::Sender<Announcement>,
    gaps: Arc<Mutex<BTreeSet<Gap>>>,
}

impl Workers {
    /// The channel is bounded, so a plugin that announces faster than the receiver reads must wait.
    pub fn new(config: &Config, buffers: Arc<Buffers>) -> (Self, mpsc::Receiver<Announcement>) {
        let (announcements, receiver) = mpsc::channel(256);
        let (tasks, stopping) = (TaskTracker::new(), CancellationToken::new());
        (
            Self {
                cache: config.places.cache.clone(),
                buffers,
                tasks,
                stopping,
                announcements,
                gaps: Arc::default(),
            },
            receiver,
        )
    }

    /// Kills every worker, and waits until they are gone.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Returns the sandbox restrictions that workers have so far reported as not enforced.
    pub fn gaps(&self) -> Vec<Gap> {
        self.gaps.lock().iter().copied().collect()
    }

    pub(super) fn log_once(&self, gap: Gap) {
        if self.gaps.lock().insert(gap) {
            tracing::warn!("this system cannot {gap}");
        }
    }
}
