//! The audit log: one JSON line for each call, refusal and problem.

mod event;
mod file;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

pub use event::{AuditEvent, CallRecord, Outcome, StartRecord};
use parking_lot::Mutex;
use serde::Serialize;

use self::file::AuditFile;
use crate::config::Config;

/// Strangers must not be able to fill the disk, which would stop every call.
const STRANGERS_A_SECOND: u32 = 10;

pub type Sink = Box<dyn Fn(&AuditEvent) + Send + Sync>;

#[derive(Default)]
pub struct Audit {
    file: Mutex<AuditFile>,
    has_file: AtomicBool,
    sinks: Vec<Sink>,
    strangers: Mutex<Strangers>,
}

#[derive(Default)]
struct Strangers {
    second: Option<Instant>,
    recorded: u32,
    omitted: u64,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    #[serde(flatten)]
    event: &'a AuditEvent,
}

impl Audit {
    pub fn new(config: &Config, sinks: Vec<Sink>) -> Arc<Self> {
        let audit = Self {
            sinks,
            ..Self::default()
        };
        audit.configure(config);
        Arc::new(audit)
    }

    pub fn configure(&self, config: &Config) {
        let mut file = self.file.lock();
        if file.path != config.audit_file {
            (file.path, file.avoids_stdout) =
                (config.audit_file.clone(), config.server.listen.is_none());
            self.has_file.store(file.path.is_some(), Relaxed);
            // So that the operator hears of it before the first caller does.
            file.is_writable();
        }
    }

    pub fn is_on(&self) -> bool {
        self.has_file.load(Relaxed) || !self.sinks.is_empty()
    }

    /// Whether a call that started now would get its line.
    pub fn is_ready(&self) -> bool {
        !self.has_file.load(Relaxed) || self.file.lock().is_writable()
    }

    /// Returns false where the line has to wait in memory.
    pub fn record(&self, event: &AuditEvent) -> bool {
        let is_written = !self.has_file.load(Relaxed) || {
            let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
            let line = serde_json::to_string(&Line { time, event })
                .expect("an event is plain JSON")
                + "\n";
            self.file.lock().append(line.as_bytes())
        };
        for sink in &self.sinks {
            let _ = catch_unwind(AssertUnwindSafe(|| sink(event)));
        }
        is_written
    }

    pub fn record_stranger(&self, reason: &'static str) {
        let omitted = {
            let mut strangers = self.strangers.lock();
            if strangers
                .second
                .is_none_or(|start| start.elapsed() >= Duration::from_secs(1))
            {
                (strangers.second, strangers.recorded) = (Some(Instant::now()), 0);
            }
            if strangers.recorded == STRANGERS_A_SECOND {
                strangers.omitted += 1;
                return;
            }
            strangers.recorded += 1;
            std::mem::take(&mut strangers.omitted)
        };
        self.record(&AuditEvent::Unauthenticated { reason, omitted });
    }
}
