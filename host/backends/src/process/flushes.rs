//! Keeps a plugin's new worker from starting while its last one is saving its state.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// The live workers that flush before they end.
#[derive(Clone, Default)]
pub struct Flushes(Arc<Mutex<Vec<Flush>>>);

struct Flush {
    plugin: String,
    begun: CancellationToken,
    ended: CancellationToken,
}

impl Flushes {
    pub fn expect(&self, plugin: &str, begun: CancellationToken, ended: CancellationToken) {
        let mut all = self.0.lock();
        all.retain(|flush| !flush.ended.is_cancelled());
        all.push(Flush {
            plugin: plugin.to_owned(),
            begun,
            ended,
        });
    }

    /// Does not wait for a worker that still has calls, since those may take hours.
    pub async fn wait_for(&self, plugin: &str) {
        let under_way: Vec<CancellationToken> = (self.0.lock().iter())
            .filter(|flush| flush.plugin == plugin && flush.begun.is_cancelled())
            .map(|flush| flush.ended.clone())
            .collect();
        for ended in under_way {
            ended.cancelled().await;
        }
    }
}
