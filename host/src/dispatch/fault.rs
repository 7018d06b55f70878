//! Why a call has no good result.

use crate::{
    audit::Outcome,
    protocol::{Code, RpcError, ToolResult},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    InvalidRequest,
    UnknownTool,
    InsufficientScope,
    RateLimited,
    Busy,
    InvalidArguments,
    ForbiddenArgument,
    MissingIdentity,
    DeniedByPolicy,
    AuditUnavailable,
    Unavailable,
    // From here on, the tool may have run.
    ToolError,
    Timeout,
    SourceFailed,
    InvalidResult,
    InputFailed,
    Internal,
}

pub struct Failure {
    pub fault: Fault,
    pub message: String,
}

/// How a tool call ended. Whatever went wrong is a result, which the model can read and act on.
pub struct Finished {
    pub result: ToolResult,
    pub fault: Option<Fault>,
}

impl Fault {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            fault: self,
            message: message.into(),
        }
    }

    /// For a request that is turned away before it reaches a tool.
    pub fn of_refusal(error: &RpcError) -> Self {
        match error.code {
            Code::InsufficientScope => Self::InsufficientScope,
            Code::RateLimited => Self::RateLimited,
            Code::Busy => Self::Busy,
            _ => Self::InvalidRequest,
        }
    }

    /// In the words of the audit log and the metrics.
    pub(super) fn describe(self) -> (Outcome, &'static str) {
        match self {
            Self::InvalidRequest => (Outcome::Refused, "invalid_request"),
            Self::UnknownTool => (Outcome::Refused, "unknown_tool"),
            Self::InsufficientScope => (Outcome::Refused, "insufficient_scope"),
            Self::RateLimited => (Outcome::Refused, "rate_limited"),
            Self::Busy => (Outcome::Refused, "busy"),
            Self::InvalidArguments => (Outcome::Refused, "invalid_arguments"),
            Self::ForbiddenArgument => (Outcome::Refused, "forbidden_argument"),
            Self::MissingIdentity => (Outcome::Refused, "missing_identity"),
            Self::DeniedByPolicy => (Outcome::Refused, "denied_by_policy"),
            Self::AuditUnavailable => (Outcome::Refused, "audit_unavailable"),
            Self::Unavailable => (Outcome::Refused, "unavailable"),
            Self::ToolError => (Outcome::Error, "tool_error"),
            Self::Timeout => (Outcome::Error, "timeout"),
            Self::SourceFailed => (Outcome::Error, "source_failed"),
            Self::InvalidResult => (Outcome::Error, "invalid_result"),
            Self::InputFailed => (Outcome::Error, "input_failed"),
            Self::Internal => (Outcome::Error, "internal_error"),
        }
    }
}

impl From<Failure> for RpcError {
    fn from(Failure { fault, message }: Failure) -> Self {
        if fault == Fault::InvalidArguments {
            Self::invalid_params(message)
        } else {
            Self::internal(message)
        }
    }
}

impl From<Failure> for Finished {
    fn from(Failure { fault, message }: Failure) -> Self {
        Self {
            result: ToolResult::failure(RpcError::internal(message).message),
            fault: Some(fault),
        }
    }
}
