//! The state of one library path: its last good build, and the plugin that serves that build.

use std::{sync::Arc, time::Duration};

use tokio::task::AbortHandle;
use zmcp_common::text::Printable;
use zmcp_config::Config;
use zmcp_pipeline::Backend;
use zmcp_plugin_api::wire::Spec;

use super::{Workers, build::Build, find::Candidate, plugin::Plugin};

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
    build: Option<Arc<Build>>,
    /// `None` if the plugin is disabled, or its settings are invalid.
    pub plugin: Option<Arc<Plugin>>,
    /// Whether the plugin was served the last time that the set was listed.
    pub is_served: bool,
    bad_file: Option<String>,
    bad_settings: Option<String>,
    remarks: Vec<String>,
}

impl Slot {
    pub fn new(candidate: Candidate) -> Self {
        Self {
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

    pub fn set_load(&mut self, load: AbortHandle) {
        self.load.replace(load).inspect(AbortHandle::abort);
    }

    pub fn has_failed(&self) -> bool {
        self.bad_file.is_some()
    }

    /// Whether its first load is still running.
    pub fn is_first_load_pending(&self) -> bool {
        self.build.is_none() && !self.has_failed()
    }

    pub fn spec(&self) -> Option<Arc<Spec>> {
        let running = self.plugin.as_ref().map(|plugin| plugin.spec());
        running.or_else(|| Some(self.build.as_ref()?.spec.clone()))
    }

    /// Stores the result of a load. If it failed, the last good build is kept, and this returns the
    /// delay before a retry.
    pub fn finish_load(
        &mut self,
        loaded: Result<Build, String>,
        config: &Config,
        workers: &Workers,
    ) -> Option<Duration> {
        self.bad_file = loaded.map(|build| self.build = Some(Arc::new(build))).err();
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
        let newest = (self.build.clone())
            .filter(|_| config.serves_plugin(&self.candidate.name))
            .map(|build| Plugin::new(build, config, workers));
        self.bad_settings = newest
            .as_ref()
            .and_then(|newest| newest.as_ref().err().cloned());
        // A new build may refuse settings that the last one accepts.
        let next = newest.and_then(|newest| {
            (newest.ok()).or_else(|| self.plugin.as_ref()?.reconfigured(config).ok())
        });
        if let (Some(current), Some(next)) = (&self.plugin, &next) {
            if current.runs_as(next) {
                return;
            }
            tracing::info!(
                "the plugin `{}` is reloaded",
                Printable(&current.profile().name)
            );
        }
        self.remarks = next.iter().flat_map(Plugin::remarks).collect();
        let replaced = std::mem::replace(&mut self.plugin, next.map(Arc::new));
        replaced.inspect(|plugin| plugin.retire());
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let outcome = if self.plugin.is_some() {
            "the last good version stays"
        } else {
            "skipped"
        };
        (self.bad_file.iter().chain(&self.bad_settings))
            .map(move |reason| format!("{outcome}: {reason}"))
            .chain(self.remarks.iter().cloned())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.load.as_ref().inspect(|load| load.abort());
        self.plugin.as_ref().inspect(|plugin| plugin.retire());
    }
}
