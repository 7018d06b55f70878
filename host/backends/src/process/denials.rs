//! Logs what the sandbox refuses a worker, and remembers it for the call that it may have failed.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use zmcp_common::{secrets::Secrets, text::Printable};
use zmcp_sandbox::Denial;

use super::grants::Grants;

/// A worker that is refused more different things than this is searching, and is no longer logged.
const MAX_LOGGED: usize = 200;
/// What fails a call is usually among the last things that it tried.
const MAX_REMEMBERED: usize = 5;

/// How the system, Rust and Node word what a sandbox or a clean environment causes.
const SYMPTOMS: [&str; 9] = [
    "EACCES",
    "EAI_AGAIN",
    "NotPresent",
    "Permission denied",
    "PermissionDenied",
    "environment variable not found",
    "failed to lookup address",
    "failure in name resolution",
    "not permitted",
];

#[derive(Default)]
pub struct Denials {
    explained: Mutex<HashMap<Denial, Arc<str>>>,
    /// The latest explanations, each with the id of its call.
    recent: Mutex<VecDeque<(u64, Arc<str>)>>,
}

impl Denials {
    /// `call_id` is the only call that is running, if there is just one. Otherwise the denial could
    /// be another caller's, and goes only to the log. Blocks for a denial of a path.
    pub fn record(&self, grants: &Grants, secrets: &Secrets, denial: Denial, call_id: Option<u64>) {
        let known = self.explained.lock().get(&denial).cloned();
        if let Some(entry) = call_id.zip(known.or_else(|| self.explain(grants, secrets, denial))) {
            let mut recent = self.recent.lock();
            recent.retain(|earlier| *earlier != entry);
            recent.truncate(MAX_REMEMBERED - 1);
            recent.push_front(entry);
        }
    }

    /// Returns a line for each thing that was refused in a call, the oldest first.
    pub fn note_on(&self, call_id: u64) -> Option<String> {
        let recent = self.recent.lock();
        let own = recent.iter().rev().filter(|(id, _)| *id == call_id);
        own.map(|(_, explanation)| format!("The sandbox refused something: {explanation}"))
            .reduce(|all, next| all + "\n" + &next)
    }

    fn explain(&self, grants: &Grants, secrets: &Secrets, denial: Denial) -> Option<Arc<str>> {
        let explanation: Arc<str> = grants.explain_denial(&denial)?.into();
        let mut explained = self.explained.lock();
        if explained.len() < MAX_LOGGED {
            explained.insert(denial, explanation.clone());
            tracing::warn!("{}", Printable(&secrets.hide(&explanation)));
            if explained.len() == MAX_LOGGED {
                let name = grants.subject();
                tracing::warn!(
                    "further denials for this worker of {} are not logged",
                    Printable(&name)
                );
            }
        }
        Some(explanation)
    }
}

/// Whether a failure's message looks as if the sandbox had caused it.
pub fn may_be_denial(message: &str) -> bool {
    SYMPTOMS.iter().any(|symptom| message.contains(symptom))
}

/// For such a failure, where nothing says what was refused.
pub fn note_on_grants(explanation: &str) -> String {
    format!("The sandbox may be the cause: {explanation}")
}
