//! Tracks which clients are subscribed to which changes. Pending changes are stored as flags, so a
//! slow client misses nothing and uses no extra memory.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    mem,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use zmcp_pipeline::{Pipeline, Subscription, catalog::Lists};
use zmcp_protocol::{CallError, file_uri, outgoing};

use crate::outbox::Outbox;

/// The limit on the total length of one listener's subscribed URIs.
const MAX_URI_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Listeners(Mutex<Vec<Weak<Listener>>>);

#[derive(Default)]
pub struct Listener {
    state: Mutex<State>,
    has_changes: Notify,
}

#[derive(Default)]
struct State {
    followed: Lists,
    /// Maps each normalized URI to the client's spelling of it.
    subscribed: HashMap<String, (String, Subscription)>,
    uri_bytes: usize,
    changed: Lists,
    updated: BTreeSet<String>,
}

impl Listeners {
    /// Registers a listener, which stays registered until it is dropped.
    pub fn add(&self) -> Arc<Listener> {
        let (listener, mut all) = (Arc::<Listener>::default(), self.0.lock());
        if all.len() == all.capacity() {
            all.retain(|listener| listener.strong_count() > 0);
            let live_count = all.len();
            all.reserve(live_count);
        }
        all.push(Arc::downgrade(&listener));
        listener
    }

    pub fn notify_changed(&self, lists: Lists, updated_uris: &[String]) {
        let updated: BTreeSet<&String> = updated_uris.iter().collect();
        for listener in self.0.lock().iter().filter_map(Weak::upgrade) {
            let state = &mut *listener.state.lock();
            state.changed.tools |= lists.tools && state.followed.tools;
            state.changed.prompts |= lists.prompts && state.followed.prompts;
            state.changed.resources |= lists.resources && state.followed.resources;
            let wanted = state
                .subscribed
                .iter()
                .filter(|(listed, _)| updated.contains(listed));
            state
                .updated
                .extend(wanted.map(|(_, (as_written, _))| as_written.clone()));
            if state.changed != Lists::default() || !state.updated.is_empty() {
                listener.has_changes.notify_one();
            }
        }
    }
}

impl Listener {
    pub fn follow(&self, lists: Lists) {
        self.state.lock().followed = lists;
    }

    pub fn follow_all_lists(&self) {
        self.follow(Lists {
            tools: true,
            prompts: true,
            resources: true,
        });
    }

    /// The resource need not exist yet.
    pub fn subscribe(&self, uri: &str, pipeline: &Arc<Pipeline>) -> Result<(), CallError> {
        let subscription = pipeline.subscribe(uri);
        self.unsubscribe(uri);
        let mut state = self.state.lock();
        if state.uri_bytes + uri.len() > MAX_URI_BYTES {
            return Err(CallError::invalid_params(format!(
                "The subscribed URIs may add up to {} KiB",
                MAX_URI_BYTES >> 10
            )));
        }
        state.uri_bytes += uri.len();
        state
            .subscribed
            .insert(file_uri::as_listed(uri), (uri.to_owned(), subscription));
        Ok(())
    }

    pub fn unsubscribe(&self, uri: &str) {
        let mut state = self.state.lock();
        if let Some((as_written, _)) = state.subscribed.remove(&file_uri::as_listed(uri)) {
            state.uri_bytes -= as_written.len();
            state.updated.remove(&as_written);
        }
    }

    /// Sends a notification for each change. `params` holds the parameters common to all of them.
    pub async fn forward(&self, outbox: &Outbox, params: &Value) -> Infallible {
        loop {
            outbox.room().await;
            let (changed, updated) = {
                let mut state = self.state.lock();
                (mem::take(&mut state.changed), mem::take(&mut state.updated))
            };
            for (list, has_changed) in [
                ("tools", changed.tools),
                ("prompts", changed.prompts),
                ("resources", changed.resources),
            ] {
                if has_changed {
                    outbox.push(outgoing::notification(
                        &format!("notifications/{list}/list_changed"),
                        params.clone(),
                    ));
                }
            }
            for uri in updated {
                let mut params = params.clone();
                params["uri"] = json!(uri);
                outbox.push(outgoing::notification(
                    "notifications/resources/updated",
                    params,
                ));
            }
            self.has_changes.notified().await;
        }
    }
}
