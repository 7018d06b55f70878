//! Lets a request wait for the backends that have not yet said what they offer.

use std::pin::pin;

use tokio::time::{Instant, timeout_at};

use super::Call;
use crate::Catalog;

impl Call {
    /// For a list: waits for each starting backend for as long as that backend asks.
    pub async fn wait_for_lists(&mut self) {
        self.wait_while(|catalog| catalog.lists_wait_until).await;
    }

    /// For a request by name: waits until the catalog has that entry, or no backend is starting. Such a
    /// request may come from a client that remembers an earlier run's lists.
    pub async fn wait_for_entry(&mut self, has_entry: impl Fn(&Catalog) -> bool) {
        let end = Instant::now() + self.catalog.config.limits.call_timeout.0;
        self.wait_while(|catalog| (catalog.is_starting() && !has_entry(catalog)).then_some(end))
            .await;
    }

    /// Moves on to each new snapshot, for as long as `deadline` gives a time that has not come.
    async fn wait_while(&mut self, deadline: impl Fn(&Catalog) -> Option<Instant>) {
        let pipeline = self.pipeline.clone();
        while deadline(&self.catalog).is_some() {
            let replaced = pin!(pipeline.replaced.notified());
            self.use_catalog(pipeline.catalog());
            let Some(end) = deadline(&self.catalog).filter(|end| *end > Instant::now()) else {
                return;
            };
            let _ = timeout_at(end, replaced).await;
        }
    }
}
