//! The upstreams that are in use, kept in sync with the config.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use zmcp_common::limits::Buffers;
use zmcp_config::{Config, UpstreamConfig};
use zmcp_pipeline::{Backend, Deadline, Offer, Profile};

use super::{State, Upstream, link::Connector};

pub struct UpstreamSet {
    /// Dropping a guard closes its upstream, once the calls in flight have finished.
    all: Mutex<BTreeMap<String, (Arc<Upstream>, DropGuard)>>,
    changed: Arc<Notify>,
    buffers: Arc<Buffers>,
    /// Connections run on the same runtime as calls, so that a call need not switch threads.
    runtime: Handle,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl UpstreamSet {
    /// Call it on the runtime that will make the calls.
    pub fn new(buffers: Arc<Buffers>) -> Self {
        Self {
            all: Mutex::default(),
            changed: Arc::default(),
            buffers,
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }
    }

    /// Applies a config, keeping the connection of each upstream whose table is unchanged. A
    /// disabled upstream is still returned, with an empty offer, so that no plugin can take its
    /// name.
    pub fn update(&self, config: &Config) -> Vec<Arc<dyn Backend>> {
        let mut all = self.all.lock();
        all.retain(|name, (upstream, _)| config.upstreams.get(name) == Some(&upstream.config));
        for (name, table) in &config.upstreams {
            all.entry(name.clone())
                .or_insert_with(|| self.start(name, table, config));
        }
        all.values()
            .map(|(upstream, _)| upstream.clone() as _)
            .collect()
    }

    /// Waits for each upstream's first connection attempt, for at most its `wait_at_start`.
    /// Commands that report on upstreams pass `without_limit` to wait until the attempt ends.
    pub async fn wait_for_first_tries(&self, without_limit: bool) {
        let all: Vec<_> = self
            .all
            .lock()
            .values()
            .map(|(upstream, _)| upstream.clone())
            .collect();
        let enabled = all.iter().filter(|upstream| upstream.config.enabled);
        join_all(enabled.map(async |upstream| {
            let limit = if without_limit {
                Duration::MAX
            } else {
                upstream.config.wait_at_start.0
            };
            let mut state = upstream.state.subscribe();
            let _ = timeout(
                limit,
                state.wait_for(|state| state.link.is_some() || state.failures > 0),
            )
            .await;
        }))
        .await;
    }

    /// Returns once an upstream's offer has changed.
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
        table: &UpstreamConfig,
        config: &Config,
    ) -> (Arc<Upstream>, DropGuard) {
        let retired = self.stopping.child_token();
        let offer = Arc::new(Offer {
            is_pending: true,
            ..Offer::default()
        });
        let upstream = Arc::new(Upstream {
            profile: Profile {
                kind: "upstream",
                name: name.to_owned(),
                file: config.file.clone(),
                prefix: table.prefix.clone(),
                scopes: table.scopes.clone(),
                expose: Some(table.expose.clone()),
                deadline: table
                    .timeout
                    .map_or(Deadline::Default, |own| Deadline::Own(own.0)),
                checks_own_patterns: true,
                ..Profile::default()
            },
            config: table.clone(),
            buffers: self.buffers.clone(),
            folder: config.resolve("".as_ref()),
            secrets: config.secrets.given_to(name).cloned().collect(),
            cookies: table.cookies.then(Arc::default),
            state: watch::Sender::new(State {
                link: None,
                tools: None,
                problem: None,
                offer,
                failures: 0,
            }),
            needed: Notify::new(),
            retired: retired.clone(),
            stopping: self.stopping.clone(),
        });
        if table.enabled {
            let connector = Connector {
                upstream: upstream.clone(),
                changed: self.changed.clone(),
                tasks: self.tasks.clone(),
            };
            self.tasks.spawn_on(connector.run(), &self.runtime);
        }
        (upstream, retired.drop_guard())
    }
}
