//! Logs what the sandbox refuses a worker, and remembers it for the call that it may have failed.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use zmcp_common::text::Printable;
use zmcp_sandbox::Denial;

use super::Launch;

/// A worker that is refused more different things than this is searching, and is no longer logged.
const MAX_LOGGED: usize = 200;
/// What fails a call is usually among the last things that it tried.
const MAX_REMEMBERED: usize = 5;

#[derive(Default)]
pub struct Denials {
    explained: Mutex<HashMap<Denial, Arc<str>>>,
    /// The latest explanations, each with the id of its call.
    recent: Mutex<VecDeque<(u64, Arc<str>)>>,
}

impl Denials {
    /// `call_id` is the only call that is running, if there is just one. Otherwise the denial could
    /// be another caller's, and goes only to the log. Blocks for a denial of a path.
    pub fn record(&self, launch: &Launch, denial: Denial, call_id: Option<u64>) {
        let known = self.explained.lock().get(&denial).cloned();
        if let Some(entry) = call_id.zip(known.or_else(|| self.explain(launch, denial))) {
            let mut recent = self.recent.lock();
            recent.retain(|earlier| *earlier != entry);
            recent.truncate(MAX_REMEMBERED - 1);
            recent.push_front(entry);
        }
    }

    /// Returns the explanations for one call, the oldest first.
    pub fn of_call(&self, call_id: u64) -> Vec<Arc<str>> {
        let recent = self.recent.lock();
        let own = recent.iter().rev().filter(|(id, _)| *id == call_id);
        own.map(|(_, explanation)| explanation.clone()).collect()
    }

    fn explain(&self, launch: &Launch, denial: Denial) -> Option<Arc<str>> {
        let explanation: Arc<str> = launch.grants.explain_denial(&denial)?.into();
        let mut explained = self.explained.lock();
        if explained.len() < MAX_LOGGED {
            explained.insert(denial, explanation.clone());
            tracing::warn!("{}", Printable(&launch.secrets.hide(&explanation)));
            if explained.len() == MAX_LOGGED {
                let name = Printable(&launch.name);
                tracing::warn!(
                    "further denials for this worker of the plugin `{name}` are not logged"
                );
            }
        }
        Some(explanation)
    }
}
