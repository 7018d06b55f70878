//! The audit log: one JSON line for each call, refusal and problem.

mod event;
mod file;
mod record;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

pub use event::{AuditEvent, CallRecord, Outcome, StartRecord};
pub use file::Written;
use parking_lot::Mutex;
pub(crate) use record::PendingRecord;
use serde::Serialize;
use zmcp_config::Config;

use self::file::Writer;

/// Callers without a valid token must not be able to fill the disk, which would stop every call.
const UNAUTHENTICATED_PER_SECOND: u32 = 10;

pub type Sink = Box<dyn Fn(&AuditEvent) + Send + Sync>;

#[derive(Default)]
pub struct Audit {
    /// Started when the config first names a file.
    writer: OnceLock<Writer>,
    has_file: AtomicBool,
    sinks: Vec<Sink>,
    unauthenticated: Mutex<Throttle>,
}

#[derive(Default)]
struct Throttle {
    second_started: Option<Instant>,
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

    pub(crate) fn configure(&self, config: &Config) {
        if let Some(path) = &config.audit_file {
            let is_stdio = config.server.listen.is_none();
            self.writer
                .get_or_init(|| Writer::start(is_stdio))
                .use_file(path);
        }
        self.has_file.store(config.audit_file.is_some(), Relaxed);
    }

    /// Queues the event's line at once. Await the result to know that the line is in the file.
    pub fn record(&self, event: &AuditEvent) -> Written {
        let written = self.write(|| {
            let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
            serde_json::to_string(&Line { time, event }).expect("an event is plain JSON") + "\n"
        });
        for sink in &self.sinks {
            let _ = catch_unwind(AssertUnwindSafe(|| sink(event)));
        }
        written
    }

    /// Waits for the queued lines to be written. Returns whether the log is writable.
    pub async fn flush(&self) -> bool {
        self.write(String::new).await
    }

    pub async fn record_unauthenticated(&self, reason: &'static str) {
        let omitted = {
            let mut throttle = self.unauthenticated.lock();
            if throttle
                .second_started
                .is_none_or(|start| start.elapsed() >= Duration::from_secs(1))
            {
                (throttle.second_started, throttle.recorded) = (Some(Instant::now()), 0);
            }
            if throttle.recorded == UNAUTHENTICATED_PER_SECOND {
                throttle.omitted += 1;
                return;
            }
            throttle.recorded += 1;
            std::mem::take(&mut throttle.omitted)
        };
        self.record(&AuditEvent::Unauthenticated { reason, omitted })
            .await;
    }

    fn is_on(&self) -> bool {
        self.has_file.load(Relaxed) || !self.sinks.is_empty()
    }

    fn write(&self, line: impl FnOnce() -> String) -> Written {
        match self.writer.get() {
            Some(writer) if self.has_file.load(Relaxed) => writer.write(line()),
            _ => Written::NoFile,
        }
    }
}
