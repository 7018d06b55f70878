//! The plugins that are served, kept in sync with their files and the config.

use std::{mem, path::PathBuf, sync::Arc, time::Duration};

use indexmap::IndexMap;
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};
use zmcp_common::{
    os,
    problem::{Problem, Scan},
};
use zmcp_config::Config;
use zmcp_pipeline::Backend;

use super::{
    Plugin, Workers, build::Build, cache, copies::Originals, find::Candidate, scratch, slot::Slot,
};

const LOADS_AT_ONCE: usize = 16;

pub struct PluginSet {
    workers: Workers,
    config: Arc<Config>,
    /// In the order of precedence.
    candidates: Vec<Candidate>,
    /// A slot for each candidate that is loaded, in the same order.
    slots: IndexMap<PathBuf, Slot>,
    problems: Vec<Problem>,
    /// Each load has its own task, so that a hung load does not block the others.
    loads: JoinSet<(Candidate, Result<Build, String>)>,
    turns: Arc<Semaphore>,
}

impl PluginSet {
    pub fn new(workers: &Workers, config: Arc<Config>) -> Self {
        // Each plugin holds its library open, and each worker its pipes.
        os::allow_open_files(4096);
        Self {
            workers: workers.clone(),
            config,
            candidates: Vec::new(),
            slots: IndexMap::new(),
            problems: Vec::new(),
            loads: JoinSet::new(),
            turns: Arc::new(Semaphore::new(LOADS_AT_ONCE)),
        }
    }

    /// Starts to load what is new, and drops what is gone.
    pub fn update(&mut self, found: Scan<Candidate>, config: Arc<Config>) {
        (self.candidates, self.problems) = (found.entries, found.problems);
        self.reconfigure(config);
        let folder = self.workers.cache.clone();
        tokio::task::spawn_blocking(move || (cache::sweep(&folder), scratch::sweep(&folder)));
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        let is_new_config = !Arc::ptr_eq(&self.config, &config);
        self.config = config.clone();
        self.candidates.retain(|candidate| {
            (config.folders.plugins.iter()).any(|folder| candidate.path.parent() == Some(folder))
        });
        // A disabled plugin's spec is read only to detect copies of that plugin.
        let may_have_copies = self.candidates.iter().any(|Candidate { name, .. }| {
            config.serves_plugin(name) && !config.mentions_plugin(name)
        });
        let mut earlier = mem::take(&mut self.slots);
        for candidate in self.candidates.clone() {
            let name = &candidate.name;
            if !(config.serves_plugin(name) || may_have_copies && config.restricts_plugin(name)) {
                continue;
            }
            let mut slot = (earlier.swap_remove(&candidate.path))
                .unwrap_or_else(|| Slot::new(candidate.clone()));
            if is_new_config {
                slot.configure(&config, &self.workers);
            }
            // The new config may have more `memory` for a library that failed to load.
            if slot.update_candidate(&candidate, &config) || is_new_config && slot.has_failed() {
                slot.set_load(self.start_load(candidate.clone(), Duration::ZERO));
            }
            self.slots.insert(candidate.path, slot);
        }
    }

    /// Returns once every library has finished its first load attempt.
    pub async fn finish_first_loads(&mut self) {
        while self.slots.values().any(Slot::is_first_load_pending) && self.finish_a_load().await {}
    }

    /// Waits for the next load to finish and applies its result. Returns false if none is running.
    /// Cancel-safe.
    pub async fn finish_a_load(&mut self) -> bool {
        let Some(ended) = self.loads.join_next().await else {
            return false;
        };
        if let Ok((candidate, loaded)) = ended
            && let Some(slot) = self.slots.get_mut(&candidate.path)
            && slot.candidate == candidate
            && let Some(delay) = slot.finish_load(loaded, &self.config, &self.workers)
        {
            let retry = self.start_load(candidate.clone(), delay);
            self.slots[&candidate.path].set_load(retry);
        }
        true
    }

    pub fn current(&mut self) -> Scan<Arc<Plugin>> {
        let mut scan = Scan::<Arc<Plugin>> {
            entries: Vec::new(),
            problems: self.problems.clone(),
        };
        let originals = Originals::among(self.slots.values(), &self.config);
        for (path, slot) in &mut self.slots {
            let problem = |message| Problem::new(path, message);
            if self.config.serves_plugin(&slot.candidate.name) {
                scan.problems.extend(slot.problems().map(problem));
            }
            let Some(plugin) = slot.plugin.clone() else {
                continue;
            };
            let name = &plugin.profile().name;
            let refusal = match scan
                .entries
                .iter()
                .find(|first| first.profile().name == *name)
            {
                // Config and data are keyed by name, so two plugins cannot share a name.
                Some(first) => Some(format!(
                    "{} is already the plugin `{name}`; rename or remove one",
                    first.profile().file.display()
                )),
                None if self.config.mentions_plugin(name) => None,
                None if originals.is_incomplete && !slot.is_served => continue,
                None => originals.recognize(name, &plugin.spec()),
            };
            slot.is_served = refusal.is_none();
            match refusal {
                None => scan.entries.push(plugin),
                Some(reason) => {
                    plugin.retire();
                    scan.problems.push(problem(format!("skipped: {reason}")));
                }
            }
        }
        scan
    }

    fn start_load(&mut self, candidate: Candidate, delay: Duration) -> tokio::task::AbortHandle {
        let (config, workers, turns) = (
            self.config.clone(),
            self.workers.clone(),
            self.turns.clone(),
        );
        self.loads.spawn(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            let _turn = turns.acquire().await;
            (
                candidate.clone(),
                Build::load(candidate, &config, &workers).await,
            )
        })
    }
}
