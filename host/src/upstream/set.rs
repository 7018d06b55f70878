//! The upstreams that are in use, kept in step with the config.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{State, Upstream, link::Keeper};
use crate::config::{Config, UpstreamConfig};

#[derive(Default)]
pub struct UpstreamSet {
    /// Dropping a guard closes its upstream, once the calls in flight have finished.
    all: Mutex<BTreeMap<String, (Arc<Upstream>, DropGuard)>>,
    changed: Arc<Notify>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

/// What an upstream has to offer at one moment.
#[derive(Clone)]
pub struct Listing {
    pub upstream: Arc<Upstream>,
    /// `None` until it has been reached.
    pub tools: Option<Arc<Vec<Value>>>,
    pub problem: Option<String>,
}

impl UpstreamSet {
    /// Keeps the connection of each upstream whose table is unchanged.
    pub fn update(&self, config: &Config) {
        let mut all = self.all.lock();
        all.retain(|name, (upstream, _)| config.upstreams.get(name) == Some(&upstream.config));
        for (name, own) in config.upstreams.iter().filter(|(_, own)| own.enabled) {
            all.entry(name.clone())
                .or_insert_with(|| self.start(name, own, config));
        }
    }

    /// Waits for each one's first try, but no longer than its `wait_at_start`.
    pub async fn wait_briefly(&self) {
        join_all(
            self.listings()
                .iter()
                .map(|each| timeout(each.upstream.config.wait_at_start.0, each.upstream.tried())),
        )
        .await;
    }

    pub async fn wait_for_all(&self) {
        join_all(self.listings().iter().map(|each| each.upstream.tried())).await;
    }

    pub fn listings(&self) -> Vec<Listing> {
        let listing = |(upstream, _): &(Arc<Upstream>, _)| {
            let state = upstream.state.borrow();
            Listing {
                upstream: upstream.clone(),
                tools: state.tools.clone(),
                problem: state.problem.clone(),
            }
        };
        self.all.lock().values().map(listing).collect()
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Fails the calls in flight, and waits until every program has ended.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn start(
        &self,
        name: &str,
        own: &UpstreamConfig,
        config: &Config,
    ) -> (Arc<Upstream>, DropGuard) {
        let retired = self.stopping.child_token();
        let upstream = Arc::new(Upstream {
            name: name.to_owned(),
            config: own.clone(),
            folder: config.resolve("".as_ref()),
            secrets: config.secrets.given_to(name).cloned().collect(),
            cookies: own.cookies.then(Arc::default),
            state: watch::Sender::new(State::default()),
            needed: Notify::new(),
            retired: retired.clone(),
            stopping: self.stopping.clone(),
        });
        self.tasks.spawn(
            Keeper {
                upstream: upstream.clone(),
                changed: self.changed.clone(),
                tasks: self.tasks.clone(),
            }
            .run(),
        );
        (upstream, retired.drop_guard())
    }
}

impl Upstream {
    async fn tried(&self) {
        let _ = self
            .state
            .subscribe()
            .wait_for(|state| state.link.is_some() || state.failures > 0)
            .await;
    }
}
