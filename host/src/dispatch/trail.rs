//! Leaves a tool call's audit lines and its count, however it ends.

use std::{sync::OnceLock, thread, time::Instant};

use super::Fault;
use crate::{
    audit::{Audit, AuditEvent, CallRecord, Outcome, StartRecord},
    catalog::Tool,
    metrics,
    protocol::Caller,
    text::{Printable, excerpt},
};

/// It records when it is dropped: as cancelled, unless it was told otherwise.
pub struct Trail<'a> {
    audit: &'a Audit,
    caller: &'a Caller,
    /// As the client wrote it.
    pub name: &'a str,
    pub tool: Option<&'a Tool>,
    outcome: Outcome,
    error_code: Option<&'static str>,
    started: Instant,
    /// Set once it has a `start` event.
    call_id: OnceLock<String>,
}

impl<'a> Trail<'a> {
    pub fn new(audit: &'a Audit, caller: &'a Caller) -> Self {
        Self {
            audit,
            caller,
            name: "",
            tool: None,
            outcome: Outcome::Cancelled,
            error_code: None,
            started: Instant::now(),
            call_id: OnceLock::new(),
        }
    }

    /// Records that a tool that may change something is about to run, so that the log has the call
    /// even if the server is killed during it. Returns false where that could not be written.
    pub fn start(&self) -> bool {
        let may_write = |tool: &&Tool| !tool.spec.is_read_only();
        let Some(tool) = self.tool.filter(may_write) else {
            return true;
        };
        if !self.audit.is_on() || self.call_id.get().is_some() {
            return true;
        }
        let identity = self.caller.identity();
        self.audit.record(&AuditEvent::Start(StartRecord {
            call_id: self.call_id.get_or_init(new_call_id).clone(),
            caller: identity.map(|identity| identity.id.clone()),
            tenant: identity.and_then(|identity| identity.tenant.clone()),
            tool: tool.spec.name.clone(),
            source: tool.source.name().to_owned(),
            raw_tool: tool.own_name.clone(),
        }))
    }

    pub fn end(&mut self, fault: Option<Fault>) {
        (self.outcome, self.error_code) = fault
            .map(Fault::describe)
            .map_or((Outcome::Ok, None), |(outcome, code)| (outcome, Some(code)));
    }

    pub fn end_with_questions(&mut self) {
        self.outcome = Outcome::InputRequired;
    }
}

impl Drop for Trail<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.end(Some(Fault::Internal));
        }
        let served_name = self.tool.map_or("", |tool| &tool.spec.name);
        tracing::debug!(
            "the tool `{}` ended as {:?} in {:.1?}",
            Printable(served_name),
            self.outcome,
            self.started.elapsed()
        );
        // Over stdio nobody could read them.
        if !matches!(self.caller, Caller::Local(_)) {
            metrics::count_call(served_name, self.error_code, self.started.elapsed());
        }
        if !self.audit.is_on() {
            return;
        }
        let (identity, mapping) = (
            self.caller.identity(),
            self.tool.and_then(|tool| tool.mapping.as_ref()),
        );
        self.audit.record(&AuditEvent::Call(CallRecord {
            call_id: self.call_id.take(),
            caller: identity.map(|identity| identity.id.clone()),
            tenant: identity.and_then(|identity| identity.tenant.clone()),
            tool: if self.tool.is_some() {
                served_name.into()
            } else {
                excerpt(self.name, 128).into_owned()
            },
            source: self.tool.map(|tool| tool.source.name().to_owned()),
            raw_tool: self.tool.map(|tool| tool.own_name.clone()),
            injected: mapping
                .iter()
                .flat_map(|mapping| mapping.config.inject.keys().cloned())
                .collect(),
            outcome: self.outcome,
            error_code: self.error_code,
            duration_ms: self.started.elapsed().as_micros() as f64 / 1e3,
        }));
    }
}

/// Random, since replicas and restarts may share one log.
fn new_call_id() -> String {
    let id = getrandom::u64().expect("the system has a source of randomness");
    format!("{id:016x}")
}
