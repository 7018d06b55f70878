//! Keeps a library's lists up to date: those that it makes from its settings, and those that it changes
//! while it runs.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use zmcp_common::{digest, os, problem::Problem, secrets::Mask};
use zmcp_config::WAIT_AT_START;
use zmcp_pipeline::Offer;
use zmcp_plugin_api::wire::Spec;

use super::{
    build::{LibraryBuild, Starter},
    cache,
    worker::{LOAD_TIMEOUT, Launch, Worker},
};
use crate::{
    plugin_api,
    process::{Announcement, denials},
};

/// A plugin that keeps announcing changes has its spec read no more often than this.
const DESCRIBE_INTERVAL: Duration = Duration::from_millis(50);

const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct Lists {
    starter: Arc<Starter>,
    launch: Arc<Launch>,
    state: Mutex<State>,
    /// Held while a worker is started only for its lists.
    reading: tokio::sync::Mutex<()>,
    background: Mutex<Option<AbortOnDropHandle<()>>>,
}

struct State {
    spec: Arc<Spec>,
    offer: Arc<Offer>,
    /// False for a plugin that makes its lists from its settings, until it has done so in this run.
    is_current: bool,
    failure: Option<String>,
}

impl Lists {
    /// Blocks, but starts no worker.
    pub fn new(starter: Arc<Starter>, launch: Arc<Launch>) -> Arc<Self> {
        let is_current = !launch.hooks.describe;
        let cached = (!is_current).then(|| {
            cache::get_lists(
                &starter.workers.cache,
                &starter.build.source,
                &cache_key(&starter.build, &launch),
            )
        });
        let cached = cached.flatten().map(Arc::new);
        let (has_cached, spec) = (
            cached.is_some(),
            cached.unwrap_or_else(|| starter.build.spec.clone()),
        );
        let offer = Offer {
            is_pending: !is_current && !has_cached,
            starting: (!is_current).then(|| {
                Instant::now()
                    + if has_cached {
                        WAIT_AT_START
                    } else {
                        LOAD_TIMEOUT
                    }
            }),
            ..offer_of(&spec, &launch)
        };
        Arc::new(Self {
            starter,
            launch,
            state: Mutex::new(State {
                spec,
                offer: Arc::new(offer),
                is_current,
                failure: None,
            }),
            reading: tokio::sync::Mutex::default(),
            background: Mutex::default(),
        })
    }

    pub fn offer(&self) -> Arc<Offer> {
        self.state.lock().offer.clone()
    }

    /// Why the plugin could not make its lists, if its last attempt failed.
    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    /// Has the plugin make its lists, unless they are current. Returns whether they then are.
    pub async fn read(self: &Arc<Self>) -> bool {
        let _reading = self.reading.lock().await;
        if !self.state.lock().is_current {
            let described = match self.starter.start(&Arc::new(self.launch.for_lists())).await {
                Ok(worker) => worker.describe().await,
                Err(error) => Err(format!("its worker {error}")),
            };
            self.update(described).await;
        }
        self.state.lock().is_current
    }

    /// Reads the lists in the background, as often as it takes.
    pub fn start_reading(self: &Arc<Self>) {
        let workers = &self.starter.workers;
        if self.state.lock().is_current || !workers.works_in_background {
            return;
        }
        let own = Arc::downgrade(self);
        let reading = async move {
            let mut delay = FIRST_RETRY_DELAY;
            while let Some(lists) = own.upgrade()
                && !lists.read().await
            {
                drop(lists);
                sleep(delay).await;
                delay = LONGEST_RETRY_DELAY.min(2 * delay);
            }
        };
        let reading = workers.stopping.clone().run_until_cancelled_owned(reading);
        (self.background.lock()).get_or_insert_with(|| {
            AbortOnDropHandle::new(workers.runtime.spawn(async { _ = reading.await }))
        });
    }

    pub fn stop_reading(&self) {
        self.background.lock().take();
    }

    /// Reads the spec when a worker starts, since the last worker may have changed it, and again each
    /// time that the plugin announces a change.
    pub async fn follow(self: Arc<Self>, worker: Weak<Worker>) {
        while let Some(worker) = worker.upgrade() {
            if let Ok(spec) = worker.describe().await {
                self.update(Ok(spec)).await;
            }
            let lists_changed = worker.lists_changed();
            drop(worker);
            if !tokio::join!(lists_changed, sleep(DESCRIBE_INTERVAL)).0 {
                return;
            }
        }
    }

    async fn update(self: &Arc<Self>, described: Result<Spec, String>) {
        let (own, workers) = (self.clone(), &self.starter.workers);
        // A worker that was ended by the shutdown has not failed.
        if !workers.stopping.is_cancelled() && os::blocking(move || own.apply(described)).await {
            let _ = workers.announcements.send(Announcement::OfferChanged).await;
        }
    }

    /// Returns whether the offer has changed. Blocks.
    fn apply(&self, described: Result<Spec, String>) -> bool {
        let (earlier, was_current, was_pending) = {
            let state = self.state.lock();
            (state.spec.clone(), state.is_current, state.offer.is_pending)
        };
        let (spec, failure) = match described {
            Ok(spec) => (Arc::new(self.without_secrets(spec)), None),
            Err(reason) => (earlier.clone(), Some(self.explain(reason))),
        };
        if was_current && spec == earlier {
            return false;
        }
        let build = &self.starter.build;
        if self.launch.hooks.describe && failure.is_none() {
            let key = cache_key(build, &self.launch);
            if let Err(error) =
                cache::put_lists(&self.starter.workers.cache, &build.source, &key, &spec)
            {
                tracing::debug!("cannot cache a plugin's lists: {error}");
            }
        }
        let offer = Offer {
            is_pending: was_pending && failure.is_some(),
            problems: Vec::from_iter(
                failure
                    .iter()
                    .map(|reason| problem(build.source.path.clone(), reason)),
            ),
            ..offer_of(&spec, &self.launch)
        };
        *self.state.lock() = State {
            spec,
            offer: Arc::new(offer),
            is_current: failure.is_none(),
            failure,
        };
        true
    }

    /// Blocks.
    fn explain(&self, mut reason: String) -> String {
        let grants = &self.launch.grants;
        if grants.is_sandboxed() && denials::may_be_denial(&reason) {
            reason += &format!(
                "\n{}",
                denials::note_on_grants(&grants.explain_grants(&self.starter.workers.gaps()))
            );
        }
        self.launch
            .secrets
            .hide(reason.trim_end_matches('.'))
            .into_owned()
    }

    /// A description may quote a setting, such as a URL with its password.
    fn without_secrets(&self, mut spec: Spec) -> Spec {
        if self.launch.hooks.describe && !self.launch.secrets.is_empty() {
            let mask = Mask::default().hiding(self.launch.secrets.values());
            let lists = [
                &mut spec.tools,
                &mut spec.prompts,
                &mut spec.resources,
                &mut spec.resource_templates,
            ];
            lists
                .into_iter()
                .flatten()
                .for_each(|entry| mask.descriptions(entry));
        }
        spec
    }
}

fn problem(file: PathBuf, reason: &str) -> Problem {
    Problem::new(
        file,
        format!("{}; it is tried again", reason.replace('\n', " | ")),
    )
}

/// Blocks, since the hints depend on which of the granted paths are allowed.
fn offer_of(spec: &Spec, launch: &Launch) -> Offer {
    plugin_api::offer(spec, |tool| launch.grants.declare_in(tool))
}

/// A hash of what the lists depend on, as far as zmcp knows.
fn cache_key(build: &LibraryBuild, launch: &Launch) -> String {
    let grants = &launch.grants;
    let inputs = (
        build.source.fingerprint,
        &launch.settings,
        &grants.env,
        grants.describe(&[]),
    );
    digest(format!("{inputs:?}").as_bytes())
}
