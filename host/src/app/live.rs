//! Keeps the latest config and backends, and gives the server a new snapshot whenever they change.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use zmcp_backends::plugins::Plugin;
use zmcp_common::{limits::Buffers, problem::Problem};
use zmcp_config::Config;
use zmcp_pipeline::{
    Backend, Catalog, Hooks, Pipeline,
    audit::{Audit, AuditEvent},
};
use zmcp_server::Server;

/// Where backends come from. If two offer the same name, the one that is first here keeps it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    PromptFolders,
    SkillFolders,
    ResourceFolders,
    Linked,
    PluginFolders,
    Upstreams,
}

pub struct Live {
    pub server: Arc<Server>,
    state: Mutex<(Parts, ProblemLog)>,
}

/// What a snapshot is made of.
pub struct Parts {
    pub config: Arc<Config>,
    pub backends: BTreeMap<Source, Vec<Arc<dyn Backend>>>,
}

/// Logs a problem when it appears, and not again for as long as it lasts.
pub struct ProblemLog {
    /// In the order that they were found.
    pub current: Vec<Problem>,
    audit: Arc<Audit>,
}

impl Live {
    pub fn new(parts: Parts, audit: Arc<Audit>, buffers: Arc<Buffers>, hooks: Hooks) -> Arc<Self> {
        let (mut log, catalog) = (ProblemLog::new(&audit), parts.catalog(None));
        log.update(&catalog.problems);
        Arc::new(Self {
            server: Server::new(Pipeline::new(catalog, audit, buffers, hooks)),
            state: Mutex::new((parts, log)),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.server.catalog().config.clone()
    }

    /// Blocks while it compiles the schemas of what is new.
    pub fn update(&self, change: impl FnOnce(&mut Parts)) {
        let (parts, log) = &mut *self.state.lock();
        change(parts);
        let catalog = parts.catalog(Some(&self.server.catalog()));
        log.update(&catalog.problems);
        self.server.replace_catalog(catalog);
    }
}

impl Parts {
    pub fn set<B: Backend + 'static>(
        &mut self,
        source: Source,
        backends: impl IntoIterator<Item = Arc<B>>,
    ) {
        self.backends.insert(
            source,
            backends.into_iter().map(|backend| backend as _).collect(),
        );
    }

    pub fn set_plugins(&mut self, source: Source, plugins: Vec<Arc<dyn Plugin>>) {
        self.backends.insert(
            source,
            plugins.into_iter().map(|plugin| plugin as _).collect(),
        );
    }

    pub fn catalog(&self, earlier: Option<&Catalog>) -> Catalog {
        let backends: Vec<_> = self.backends.values().flatten().cloned().collect();
        Catalog::new(self.config.clone(), &backends, earlier)
    }
}

impl ProblemLog {
    pub fn new(audit: &Arc<Audit>) -> Self {
        Self {
            current: Vec::new(),
            audit: audit.clone(),
        }
    }

    pub fn update(&mut self, problems: &[Problem]) {
        let known: HashSet<&Problem> = self.current.iter().collect();
        for problem in problems.iter().filter(|problem| !known.contains(problem)) {
            if problem.is_warning() {
                tracing::debug!("{problem}");
                continue;
            }
            tracing::warn!("{problem}");
            self.audit.record(&AuditEvent::Diagnostic {
                message: problem.to_string(),
            });
        }
        self.current = problems.to_vec();
    }
}
