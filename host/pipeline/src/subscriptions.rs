//! Tells each backend which of its resources have subscribers.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{Catalog, Pipeline};

/// How many subscribers each URI has.
#[derive(Default)]
pub struct Subscribers(Mutex<HashMap<String, usize>>);

/// One client's interest in one resource. Dropping it ends that.
pub struct Subscription {
    pipeline: Arc<Pipeline>,
    uri: String,
}

impl Pipeline {
    pub fn subscribe(self: &Arc<Self>, uri: &str) -> Subscription {
        let mut counts = self.subscribers.0.lock();
        *counts.entry(uri.to_owned()).or_default() += 1;
        tell(&self.catalog(), uri, true);
        Subscription {
            pipeline: self.clone(),
            uri: uri.to_owned(),
        }
    }
}

impl Subscribers {
    /// A reload may have replaced a backend, or brought one for a resource that had none.
    pub fn renew(&self, catalog: &Catalog) {
        (self.0.lock().keys()).for_each(|uri| tell(catalog, uri, true));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut counts = self.pipeline.subscribers.0.lock();
        match counts.get_mut(&self.uri) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                counts.remove(&self.uri);
                tell(&self.pipeline.catalog(), &self.uri, false);
            }
        }
    }
}

fn tell(catalog: &Catalog, uri: &str, has_subscribers: bool) {
    if let Some(provider) = catalog.offered(uri) {
        provider.backend.set_subscribed(uri, has_subscribers);
    }
}
