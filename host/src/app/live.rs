//! Keeps the latest of each source, and gives the server a new snapshot whenever one changes.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;

use crate::{
    audit::{Audit, AuditEvent},
    catalog::{Catalog, Lists, Offer, PendingFiles, Prompt},
    config::Config,
    dispatch::Dispatcher,
    problem::Problem,
    server::Server,
    upstream::Listing,
};

pub struct Live {
    pub server: Arc<Server>,
    state: Mutex<(Parts, ProblemLog)>,
}

/// What a snapshot is made of.
pub struct Parts {
    pub config: Arc<Config>,
    pub offers: Vec<Arc<Offer>>,
    pub upstreams: Vec<Listing>,
    pub prompts: Vec<Arc<Prompt>>,
    pub files: PendingFiles,
}

/// Logs a problem when it appears, and not again for as long as it lasts.
pub struct ProblemLog {
    known: HashSet<Problem>,
    audit: Arc<Audit>,
}

impl Live {
    pub fn new(parts: Parts, dispatcher: Dispatcher) -> Arc<Self> {
        let mut log = ProblemLog::new(&dispatcher.audit);
        Arc::new(Self {
            server: Server::new(parts.assemble(&mut log), dispatcher),
            state: Mutex::new((parts, log)),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.state.lock().0.config.clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Parts)) {
        let (parts, log) = &mut *self.state.lock();
        change(parts);
        let lists = self.server.replace_catalog(parts.assemble(log));
        if lists != Lists::default() {
            self.server.announce(lists, &[]);
        }
    }
}

impl Parts {
    fn assemble(&self, log: &mut ProblemLog) -> Catalog {
        let catalog = Catalog::new(
            self.config.clone(),
            &self.offers,
            &self.upstreams,
            &self.prompts,
            self.files.clone(),
        );
        log.update(&catalog.problems);
        catalog
    }
}

impl ProblemLog {
    pub fn new(audit: &Arc<Audit>) -> Self {
        Self {
            known: HashSet::new(),
            audit: audit.clone(),
        }
    }

    pub fn update(&mut self, problems: &[Problem]) {
        for problem in problems
            .iter()
            .filter(|problem| !self.known.contains(problem))
        {
            tracing::warn!("{problem}");
            self.audit.record(&AuditEvent::Diagnostic {
                message: problem.to_string(),
            });
        }
        self.known = problems.iter().cloned().collect();
    }
}
