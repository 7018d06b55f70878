//! Keeps the server sending changes to its lists and to chosen resources.

use std::{collections::BTreeSet, convert::Infallible, future::pending, pin::pin, time::Duration};

use futures_util::{FutureExt, future::join_all};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use zmcp_plugin_api::wire;

use crate::{Client, RequestError};

/// How long to wait for a subscription to be confirmed, and before one that has ended is renewed.
const INTERVAL: Duration = Duration::from_secs(1);

/// The URIs of resources whose updates are wanted.
pub type Subscriptions = BTreeSet<String>;

impl Client {
    /// Has the server report changes for as long as the future runs. Each time that the server has
    /// been told what `wanted` holds, `applied` gets a copy.
    pub async fn follow(
        &self,
        mut wanted: watch::Receiver<Subscriptions>,
        applied: &watch::Sender<Option<Subscriptions>>,
    ) -> Infallible {
        let mut session = self.session.subscribe();
        let (mut subscribed, mut stream) = (Subscriptions::new(), pending().boxed());
        loop {
            let uris = wanted.borrow_and_update().clone();
            if self.server.has_handshake {
                self.change_subscriptions(&subscribed, &uris).await;
                subscribed.clone_from(&uris);
            } else if let Some(filter) = self.filter(&uris) {
                // The old stream stays open until the new one is, so that no change is missed.
                stream = self.listen(&filter).await;
            }
            applied.send_replace(Some(uris));
            tokio::select! {
                Ok(()) = wanted.changed() => {}
                Ok(()) = session.changed() => subscribed.clear(),
                () = &mut stream => stream = pending().boxed(),
            }
        }
    }

    fn has_subscriptions(&self) -> bool {
        self.server.capabilities["resources"]["subscribe"] == true
    }

    async fn change_subscriptions(&self, old: &Subscriptions, new: &Subscriptions) {
        let added = new.difference(old).map(|uri| ("resources/subscribe", uri));
        let removed = old
            .difference(new)
            .map(|uri| ("resources/unsubscribe", uri));
        let requests = (added.chain(removed))
            .filter(|_| self.has_subscriptions())
            .map(|(method, uri)| self.request(self.outgoing(method).with("uri", uri)));
        // A server that refuses a subscription just sends no updates.
        let _ = timeout(self.options.timeout.time, join_all(requests)).await;
    }

    /// Returns `None` if the server has nothing to report.
    fn filter(&self, uris: &Subscriptions) -> Option<Value> {
        let mut filter = Value::Null;
        for list in ["tools", "prompts", "resources"] {
            if self.server.capabilities[list]["listChanged"] == true {
                filter[format!("{list}ListChanged")] = true.into();
            }
        }
        if self.has_subscriptions() && !uris.is_empty() {
            filter["resourceSubscriptions"] = json!(uris);
        }
        Some(filter).filter(Value::is_object)
    }

    /// Opens a stream of notifications. The future that it returns ends when another is needed.
    async fn listen(&self, filter: &Value) -> futures_util::future::BoxFuture<'_, ()> {
        let request = (self.outgoing("subscriptions/listen")).with("notifications", filter);
        let acknowledged = pin!(timeout(INTERVAL, self.peer.acknowledgement(request.id)));
        let mut stream = async move {
            if let Err(RequestError::Rpc(_)) = self.request(request).await {
                // It has refused, and would again.
                return pending().await;
            }
            sleep(INTERVAL).await;
            // The server may have restarted with different lists.
            self.peer.report(wire::Event::ListsChanged);
        }
        .boxed();
        tokio::select! {
            () = &mut stream => async {}.boxed(),
            _ = acknowledged => stream,
        }
    }
}
