//! The state of one file in a plugin folder: its last good build, and the plugin that serves that build.

use std::{sync::Arc, time::Duration};

use tokio::task::AbortHandle;
use zmcp_common::text::Printable;
use zmcp_config::Config;
use zmcp_pipeline::Offer;

use super::{Build, Candidate, Loaded, Plugin, starting::Starting};
use crate::process::Workers;

/// Every failed load is retried with exponential backoff. The error does not show whether the cause
/// is temporary, such as a full disk or a laptop going to sleep.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct Slot {
    /// The version of the file that was last seen.
    pub candidate: Candidate,
    /// Whether its spec is read in a sandbox. `None` until the first load starts.
    is_sandboxed: Option<bool>,
    load: Option<AbortHandle>,
    retry_delay: Duration,
    /// Stands in for a script until its first load ends.
    pub placeholder: Arc<Starting>,
    /// What a disabled script offered when it last ran.
    pub last_offer: Option<Arc<Offer>>,
    build: Option<Arc<dyn Build>>,
    /// The build that `plugin` runs, which is an earlier one if the latest refuses the settings.
    running_build: Option<Arc<dyn Build>>,
    /// `None` if the plugin is disabled, or its settings are invalid.
    pub plugin: Option<Arc<dyn Plugin>>,
    /// Whether the plugin was served the last time that the set was listed.
    pub is_served: bool,
    bad_file: Option<String>,
    bad_settings: Option<String>,
    remarks: Vec<String>,
}

impl Slot {
    pub fn new(candidate: Candidate) -> Self {
        Self {
            placeholder: Starting::new(&candidate),
            last_offer: None,
            running_build: None,
            candidate,
            is_sandboxed: None,
            load: None,
            retry_delay: FIRST_RETRY_DELAY,
            build: None,
            plugin: None,
            is_served: false,
            bad_file: None,
            bad_settings: None,
            remarks: Vec::new(),
        }
    }

    /// Records the file's current version, and returns whether it must be loaded again.
    pub fn update_candidate(&mut self, candidate: &Candidate, config: &Config) -> bool {
        let is_sandboxed = Some(config.sandboxes_plugin(&candidate.name));
        let has_changed = self.candidate != *candidate || self.is_sandboxed != is_sandboxed;
        if has_changed {
            (self.candidate, self.is_sandboxed) = (candidate.clone(), is_sandboxed);
            self.retry_delay = FIRST_RETRY_DELAY;
        }
        has_changed
    }

    /// Forgets a script's load, which must not go on once the script is disabled.
    pub fn cancel_load(&mut self) {
        self.load.take().inspect(AbortHandle::abort);
        self.is_sandboxed = None;
    }

    pub fn set_load(&mut self, load: AbortHandle) {
        self.load.replace(load).inspect(AbortHandle::abort);
    }

    pub fn has_failed(&self) -> bool {
        self.bad_file.is_some()
    }

    /// Whether its first load is still running.
    pub fn is_first_load_pending(&self) -> bool {
        self.load.is_some() && self.build.is_none() && !self.has_failed()
    }

    /// The version of the build that runs, if it gives one that can be compared.
    pub fn version(&self) -> Option<semver::Version> {
        self.running_build.as_ref()?.version()?.parse().ok()
    }

    pub fn offer(&self) -> Option<Arc<Offer>> {
        let running = self.plugin.as_ref().map(|plugin| plugin.offer());
        (running.or_else(|| Some(self.build.as_ref()?.offer()))).or(self.last_offer.clone())
    }

    /// Stores the result of a load. If it failed, the last good build is kept, and this returns the
    /// delay before a retry.
    pub fn finish_load(
        &mut self,
        loaded: Loaded,
        config: &Config,
        workers: &Workers,
    ) -> Option<Duration> {
        self.load.take().inspect(AbortHandle::abort);
        self.bad_file = loaded.map(|build| self.build = Some(build)).err();
        self.configure(config, workers);
        (self.has_failed() && config.serves_plugin(&self.candidate.name)).then(|| {
            let longer = LONGEST_RETRY_DELAY.min(self.retry_delay * 2);
            std::mem::replace(&mut self.retry_delay, longer)
        })
    }

    /// Applies a config. If nothing about the plugin has changed, it is kept, along with its
    /// worker's state. An earlier config is never kept, since it may hold a key or a grant that the
    /// new one revokes.
    pub fn configure(&mut self, config: &Config, workers: &Workers) {
        self.bad_settings = None;
        let mut next = None;
        // A new build may refuse settings that the last one accepts.
        for build in [self.build.clone(), self.running_build.take()]
            .into_iter()
            .flatten()
        {
            if next.is_none() && config.serves_plugin(&self.candidate.name) {
                match build.clone().plugin(config, workers) {
                    Ok(plugin) => (next, self.running_build) = (Some(plugin), Some(build)),
                    Err(reason) => _ = self.bad_settings.get_or_insert(reason),
                }
            }
        }
        if let (Some(current), Some(next)) = (&self.plugin, &next) {
            if current.runs_as(&**next) {
                return;
            }
            tracing::info!(
                "the plugin `{}` is reloaded",
                Printable(&current.profile().name)
            );
        }
        self.remarks = next.iter().flat_map(|plugin| plugin.remarks()).collect();
        let replaced = std::mem::replace(&mut self.plugin, next);
        replaced.inspect(|plugin| plugin.retire());
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let outcome = if self.plugin.is_some() {
            "the last good version stays"
        } else {
            "skipped"
        };
        (self.bad_file.iter().chain(&self.bad_settings))
            .map(move |reason| format!("{outcome}: {}", reason.replace('\n', " | ")))
            .chain(self.remarks.iter().cloned())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.load.as_ref().inspect(|load| load.abort());
        self.plugin.as_ref().inspect(|plugin| plugin.retire());
    }
}
