//! Keeps a plugin's new worker from starting until the one before it has saved its state.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use zmcp_common::text::Printable;

/// A lock for each plugin's name. A worker that will flush holds it until it has ended.
#[derive(Clone, Default)]
pub struct Flushes(Arc<Mutex<HashMap<String, Arc<AsyncMutex<()>>>>>);

impl Flushes {
    /// Waits until no worker of this plugin has anything left to flush.
    pub async fn lock(&self, plugin: &str) -> OwnedMutexGuard<()> {
        let lock = self.0.lock().entry(plugin.to_owned()).or_default().clone();
        if let Ok(guard) = lock.clone().try_lock_owned() {
            return guard;
        }
        tracing::info!(
            "the plugin `{}` waits for its previous worker to finish its calls and flush",
            Printable(plugin)
        );
        lock.lock_owned().await
    }
}
