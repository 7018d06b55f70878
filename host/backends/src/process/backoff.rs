//! Slows down a plugin that keeps crashing, without blocking the calls that work.
//!
//! There are two counters. Consecutive crashes of the plugin, with no reply in between, briefly
//! delay its next worker. Repeated crashes on the same input get that input refused for longer, so
//! that it stops taking other calls down with it.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use zmcp_pipeline::Operation;
use zmcp_protocol::{CallError, ErrorKind};

use crate::plugin_api;

const CRASHES_WITHOUT_DELAY: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_REFUSAL: Duration = Duration::from_secs(10);
const MAX_INPUTS: usize = 256;

#[derive(Default)]
pub struct Backoff {
    plugin: Streak,
    inputs: HashMap<u64, (Streak, CallError)>,
}

#[derive(Default)]
struct Streak {
    crashes: u32,
    /// The last worker counted. One crash fails many calls, but must count only once.
    last_worker: Option<u32>,
    until: Option<Instant>,
}

impl Backoff {
    /// Returns how long the call must wait, or an error if its input is currently refused.
    pub fn check(&self, operation: Operation) -> Result<Option<Duration>, CallError> {
        if !self.inputs.is_empty()
            && let Some((streak, failure)) = self.inputs.get(&key(operation))
            && let Some(remaining) = streak.remaining()
        {
            return Err(ErrorKind::Unavailable.refused(format!(
                "{failure} each time that it had this call, so the call is refused for another {remaining:.1?}"
            )));
        }
        Ok(self.plugin.remaining())
    }

    pub fn note_reply(&mut self, operation: Operation) {
        self.plugin = Streak::default();
        if !self.inputs.is_empty() {
            self.inputs.remove(&key(operation));
        }
    }

    pub fn note_crash(&mut self, operation: Operation, worker: u32, failure: &CallError) {
        self.plugin.extend(worker, LONGEST_DELAY);
        if self.inputs.len() >= MAX_INPUTS {
            self.inputs.clear();
        }
        let (streak, _) = self
            .inputs
            .entry(key(operation))
            .or_insert_with(|| (Streak::default(), failure.clone()));
        streak.extend(worker, LONGEST_REFUSAL);
    }
}

impl Streak {
    fn extend(&mut self, worker: u32, longest: Duration) {
        if self.last_worker.replace(worker) != Some(worker) {
            self.crashes += 1;
            let doublings = self.crashes.checked_sub(CRASHES_WITHOUT_DELAY + 1);
            self.until = doublings.map(|doublings| {
                Instant::now() + longest.min(FIRST_DELAY * (1 << doublings.min(16)))
            });
        }
    }

    fn remaining(&self) -> Option<Duration> {
        self.until?.checked_duration_since(Instant::now())
    }
}

fn key(operation: Operation) -> u64 {
    let mut hasher = DefaultHasher::new();
    let (_, name, arguments) = plugin_api::subject(operation);
    (name, arguments.get()).hash(&mut hasher);
    hasher.finish()
}
