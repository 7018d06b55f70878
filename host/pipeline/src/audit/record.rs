//! Writes one tool call's audit lines and counts it in the metrics, however the call ends.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use zmcp_common::text::{Printable, excerpt};
use zmcp_protocol::{CallError, ErrorKind};

use super::{Audit, AuditEvent, CallRecord, Outcome, StartRecord, Written};
use crate::{Caller, ClientName, call::Ending, catalog::Tool, metrics};

/// The audit record of a call in progress. If it is dropped before [`PendingRecord::finish`], the
/// call is recorded as cancelled.
pub struct PendingRecord<'a> {
    audit: &'a Audit,
    caller: &'a Caller,
    client: &'a ClientName,
    /// The name as the client wrote it.
    name: &'a str,
    tool: Option<&'a Tool>,
    started: Instant,
    /// Set once the call has a `start` event.
    call_id: OnceLock<String>,
    is_finished: AtomicBool,
}

impl<'a> PendingRecord<'a> {
    pub fn new(
        audit: &'a Audit,
        caller: &'a Caller,
        client: &'a ClientName,
        name: &'a str,
        tool: Option<&'a Tool>,
    ) -> Self {
        Self {
            audit,
            caller,
            client,
            name,
            tool,
            started: Instant::now(),
            call_id: OnceLock::new(),
            is_finished: AtomicBool::new(false),
        }
    }

    /// Call this just before the tool runs. It fails if the log cannot be written. A tool that may
    /// change something gets a `start` event, so the log has it even if the server is then killed.
    pub async fn start(&self) -> Result<(), CallError> {
        let Some(tool) = self.tool.filter(|_| self.audit.is_on()) else {
            return Ok(());
        };
        // Check first: a `start` event for a call that is then refused would mislead.
        let mut is_writable = self.audit.flush().await;
        if is_writable && !tool.spec.is_read_only() && self.call_id.get().is_none() {
            let identity = self.caller.identity();
            let event = AuditEvent::Start(StartRecord {
                call_id: self.call_id.get_or_init(new_call_id).clone(),
                caller: identity.map(|identity| identity.id.clone()),
                tenant: identity.and_then(|identity| identity.tenant.clone()),
                tool: tool.spec.name.clone(),
                source: tool.backend.profile().name.clone(),
                raw_tool: tool.raw_name.clone(),
            });
            is_writable = self.audit.record(&event).await;
        }
        is_writable.then_some(()).ok_or_else(|| {
            ErrorKind::AuditUnavailable
                .refused("The call did not run, because the server cannot write its audit log.")
        })
    }

    /// Records how the call ended. Await the result before replying, so that no client gets a
    /// result that is missing from the log.
    pub fn finish(&self, ended: Result<&Ending, &CallError>) -> Written {
        match ended {
            Ok(Ending::Succeeded) => self.write(Outcome::Ok, None),
            Ok(Ending::InputRequired) => self.write(Outcome::InputRequired, None),
            Ok(Ending::ToolError) => self.write(Outcome::Error, Some(&ErrorKind::ToolError)),
            Err(error) if error.may_have_run => self.write(Outcome::Error, Some(&error.kind)),
            Err(error) => self.write(Outcome::Refused, Some(&error.kind)),
        }
    }

    fn write(&self, outcome: Outcome, error: Option<&ErrorKind>) -> Written {
        self.is_finished.store(true, Relaxed);
        let served_name = self.tool.map_or("", |tool| &tool.spec.name);
        let error_code = error.map(error_code);
        tracing::debug!(
            "the tool `{}` ended as {outcome:?} in {:.1?}, for {}",
            Printable(served_name),
            self.started.elapsed(),
            self.client
        );
        // A server on stdio has no `/metrics` route.
        if !matches!(self.caller, Caller::Local(_)) {
            metrics::count_call(served_name, error_code, self.started.elapsed());
        }
        if !self.audit.is_on() {
            return Written::NoFile;
        }
        let identity = self.caller.identity();
        self.audit.record(&AuditEvent::Call(CallRecord {
            call_id: self.call_id.get().cloned(),
            caller: identity.map(|identity| identity.id.clone()),
            tenant: identity.and_then(|identity| identity.tenant.clone()),
            tool: self.tool.map_or_else(
                || excerpt(self.name, 128).into_owned(),
                |tool| tool.spec.name.clone(),
            ),
            source: self.tool.map(|tool| tool.backend.profile().name.clone()),
            raw_tool: self.tool.map(|tool| tool.raw_name.clone()),
            injected: self
                .tool
                .into_iter()
                .flat_map(Tool::injected)
                .cloned()
                .collect(),
            outcome,
            error_code,
            duration_ms: self.started.elapsed().as_micros() as f64 / 1e3,
        }))
    }
}

impl Drop for PendingRecord<'_> {
    fn drop(&mut self) {
        if *self.is_finished.get_mut() {
            return;
        }
        if thread::panicking() {
            self.write(Outcome::Error, Some(&ErrorKind::Internal));
        } else {
            self.write(Outcome::Cancelled, None);
        }
    }
}

/// The name of a failure in the audit log and the metrics.
fn error_code(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::ParseError
        | ErrorKind::InvalidRequest
        | ErrorKind::MethodNotFound
        | ErrorKind::InvalidParams
        | ErrorKind::InvalidMeta
        | ErrorKind::HeaderMismatch
        | ErrorKind::UnsupportedRevision(_)
        | ErrorKind::ResourceNotFound(_)
        | ErrorKind::Unauthorized => "invalid_request",
        ErrorKind::UnknownTool => "unknown_tool",
        ErrorKind::InsufficientScope(_) => "insufficient_scope",
        ErrorKind::RateLimited { .. } => "rate_limited",
        ErrorKind::Busy => "busy",
        ErrorKind::InvalidArguments => "invalid_arguments",
        ErrorKind::ForbiddenArgument => "forbidden_argument",
        ErrorKind::MissingIdentity => "missing_identity",
        ErrorKind::DeniedByPolicy => "denied_by_policy",
        ErrorKind::AuditUnavailable => "audit_unavailable",
        ErrorKind::Unavailable => "unavailable",
        ErrorKind::ToolError => "tool_error",
        ErrorKind::Timeout => "timeout",
        ErrorKind::BackendFailed | ErrorKind::Stopped => "source_failed",
        ErrorKind::InvalidResult => "invalid_result",
        ErrorKind::ResultDropped => "result_dropped",
        ErrorKind::InputFailed | ErrorKind::MissingCapability(_) => "input_failed",
        ErrorKind::Internal => "internal_error",
    }
}

/// Random, since replicas and restarts may share one log.
fn new_call_id() -> String {
    let id = getrandom::u64().expect("the system has a source of randomness");
    format!("{id:016x}")
}
