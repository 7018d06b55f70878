//! What the audit log says. It holds names, and never an argument's value.

use serde::Serialize;

/// One line of the audit log, without its timestamp.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditEvent {
    /// A tool that is not read-only is about to run.
    Start(StartRecord),
    /// A tool call has ended, or was refused.
    Call(CallRecord),
    /// A request over HTTP had no valid token.
    Unauthenticated {
        /// What was wrong with the token.
        reason: &'static str,
        /// How many such requests went unlogged since the last event. These events are
        /// rate-limited, because anyone can cause them.
        omitted: u64,
    },
    /// Something is wrong with the config, a plugin, an upstream or a file.
    Diagnostic {
        /// The problem, as it appears in the server's log.
        message: String,
    },
}

/// A tool call that is about to run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StartRecord {
    /// Matches `call_id` in the [`CallRecord`] that is written when the call ends.
    pub call_id: String,
    /// The caller's id, if there is one.
    pub caller: Option<String>,
    /// The caller's tenant.
    pub tenant: Option<String>,
    /// The name that the client called.
    pub tool: String,
    /// The plugin or the upstream.
    pub source: String,
    /// The tool's name in that plugin or upstream.
    pub raw_tool: String,
}

/// One tool call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallRecord {
    /// Matches `call_id` in the call's [`StartRecord`], if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The caller's id, if there is one.
    pub caller: Option<String>,
    /// The caller's tenant.
    pub tenant: Option<String>,
    /// The name that the client called.
    pub tool: String,
    /// The plugin or the upstream. `None` if there is no such tool.
    pub source: Option<String>,
    /// The tool's name in that plugin or upstream.
    pub raw_tool: Option<String>,
    /// The names of the arguments in `inject`.
    pub injected: Vec<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// Why it failed or was refused, such as `timeout`.
    pub error_code: Option<&'static str>,
    /// The time from the call's arrival to its end.
    pub duration_ms: f64,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The tool ran, and succeeded.
    Ok,
    /// The tool may have run, and failed.
    Error,
    /// The tool did not run.
    Refused,
    /// The client stopped waiting. The tool may have run.
    Cancelled,
    /// The tool asked the client for input. The answer comes as a new call.
    InputRequired,
}
