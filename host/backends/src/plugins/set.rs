//! The plugins that are served, kept in sync with their files and the config.

use std::{collections::HashMap, mem, path::PathBuf, sync::Arc, time::Duration};

use indexmap::IndexMap;
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};
use zmcp_common::{
    os,
    problem::{Flaw, Problem, Scan},
};
use zmcp_config::Config;
use zmcp_pipeline::Backend;

use super::{Candidate, Kind, Loaded, Plugin, copies::Originals, slot::Slot};
use crate::{
    library::{self, LibraryBuild},
    process::{Workers, scratch},
    script,
};

const LIBRARIES_AT_ONCE: usize = 16;
/// Loading a script keeps a core busy for seconds.
const SCRIPTS_AT_ONCE: usize = 4;

pub struct PluginSet {
    workers: Workers,
    config: Arc<Config>,
    /// In the order of precedence.
    candidates: Vec<Candidate>,
    /// A slot for each candidate that is loaded, in the same order.
    slots: IndexMap<PathBuf, Slot>,
    problems: Vec<Problem>,
    /// Each load has its own task, so that a hung load does not block the others.
    loads: JoinSet<(Candidate, Loaded)>,
    library_turns: Arc<Semaphore>,
    script_turns: Arc<Semaphore>,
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
            library_turns: Arc::new(Semaphore::new(LIBRARIES_AT_ONCE)),
            script_turns: Arc::new(Semaphore::new(SCRIPTS_AT_ONCE)),
        }
    }

    /// Starts to load what is new, and drops what is gone.
    pub fn update(&mut self, found: Scan<Candidate>, config: Arc<Config>) {
        (self.candidates, self.problems) = (found.entries, found.problems);
        self.reconfigure(config);
        let folder = self.workers.cache.clone();
        tokio::task::spawn_blocking(move || {
            (library::sweep_cache(&folder), scratch::sweep(&folder))
        });
    }

    /// Blocks.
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
            if candidate.kind.is_script() && !config.serves_plugin(name) {
                slot.cancel_load();
                slot.last_offer = script::last_offer(&candidate, &config);
            // The new config may have what a failed load lacked, such as memory or a grant.
            } else if slot.update_candidate(&candidate, &config)
                || is_new_config && slot.has_failed()
            {
                self.load(&mut slot);
            }
            self.slots.insert(candidate.path, slot);
        }
    }

    /// Loads a script from the cache at once, since the first lists do not wait for scripts. Blocks.
    fn load(&mut self, slot: &mut Slot) {
        let (candidate, config) = (slot.candidate.clone(), &self.config);
        let cached = match candidate.kind {
            Kind::Script(language) => {
                script::load_from_cache(&candidate, language, config, &self.workers)
            }
            Kind::Library => None,
        };
        let delay = cached.map_or(Some(Duration::ZERO), |loaded| {
            slot.finish_load(loaded, config, &self.workers)
        });
        if let Some(delay) = delay {
            slot.set_load(self.start_load(candidate, delay));
        }
    }

    /// Returns once every library has finished its first load attempt, and if `includes_scripts`, every
    /// script too.
    pub async fn finish_first_loads(&mut self, includes_scripts: bool) {
        let is_awaited = |slot: &Slot| {
            slot.is_first_load_pending() && (includes_scripts || !slot.candidate.kind.is_script())
        };
        while self.slots.values().any(is_awaited) && self.finish_a_load().await {}
    }

    /// Returns a stand-in for each script that is being loaded for the first time.
    pub fn starting(&self) -> impl Iterator<Item = Arc<dyn Backend>> {
        (self.slots.values())
            .filter(|slot| slot.candidate.kind.is_script() && slot.is_first_load_pending())
            .map(|slot| slot.placeholder.clone() as _)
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

    pub fn current(&mut self) -> Scan<Arc<dyn Plugin>> {
        let mut scan = Scan::<Arc<dyn Plugin>> {
            entries: Vec::new(),
            problems: self.problems.clone(),
        };
        let originals = Originals::among(self.slots.values(), &self.config);
        let superseded = self.superseded();
        for (path, slot) in &mut self.slots {
            let problem = |message| Problem::new(path, message);
            if self.config.serves_plugin(&slot.candidate.name) {
                scan.problems.extend(slot.problems().map(problem));
            }
            let Some(plugin) = slot.plugin.clone() else {
                continue;
            };
            if let Some(notice) = superseded.get(path) {
                slot.is_served = false;
                plugin.retire();
                scan.problems
                    .push(Flaw::warning(None, notice).in_file(path));
                continue;
            }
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
                None if originals.may_be_incomplete_for(slot.candidate.kind) && !slot.is_served => {
                    continue;
                }
                None => originals.recognize(name, &plugin.offer()),
            };
            slot.is_served = refusal.is_none();
            match refusal {
                None => {
                    plugin.activate();
                    scan.entries.push(plugin);
                }
                Some(reason) => {
                    plugin.retire();
                    scan.problems.push(problem(format!("skipped: {reason}")));
                }
            }
        }
        scan
    }

    /// Returns a notice for each library that has a later version of itself in the same folder.
    fn superseded(&self) -> HashMap<PathBuf, String> {
        let libraries = || {
            (self.slots.values())
                .filter(|slot| slot.plugin.is_some() && !slot.candidate.kind.is_script())
        };
        let notice = |slot: &Slot| {
            let Candidate { name, path, .. } = &slot.candidate;
            let latest = libraries()
                .filter(|other| {
                    other.candidate.name == *name && other.candidate.path.parent() == path.parent()
                })
                .max_by_key(|other| other.version())
                .filter(|latest| latest.version() > slot.version())?;
            let (file, version) = (latest.candidate.path.display(), latest.version()?);
            Some((
                path.clone(),
                format!("skipped: {file} replaces it with version {version}; you can remove it"),
            ))
        };
        libraries().filter_map(notice).collect()
    }

    fn start_load(&mut self, candidate: Candidate, delay: Duration) -> tokio::task::AbortHandle {
        let (config, workers) = (self.config.clone(), self.workers.clone());
        let turns = match candidate.kind {
            Kind::Library => self.library_turns.clone(),
            Kind::Script(_) => self.script_turns.clone(),
        };
        self.loads.spawn(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            let _turn = turns.acquire().await;
            let loaded = match candidate.kind {
                Kind::Script(language) => {
                    script::load(&candidate, language, &config, &workers).await
                }
                Kind::Library => (LibraryBuild::load(candidate.clone(), &config, &workers).await)
                    .map(|build| Arc::new(build) as _),
            };
            if workers.stopping.is_cancelled() {
                // It was ended by the shutdown, which is no fault of the plugin's.
                std::future::pending::<()>().await;
            }
            (candidate, loaded)
        })
    }
}
