//! The one failure type between a backend and a transport.
//!
//! It is converted only at the edges, and never back: to a JSON-RPC error here, to an HTTP status by
//! the HTTP transport, and to a code by the audit log.

use serde_json::{Value, json};
use zmcp_common::{text::excerpt, units::Size};

use super::Revision;

/// A message may quote what the client sent, so it is cut to this many characters when it is sent.
const LONGEST_MESSAGE: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    pub kind: ErrorKind,
    /// If this is false, the call had no effect and is safe to repeat.
    pub may_have_run: bool,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    // The request is malformed.
    ParseError,
    InvalidRequest,
    MethodNotFound,
    InvalidParams,
    /// `_meta` is missing or wrong. Unlike a bad parameter, this is HTTP status 400.
    InvalidMeta,
    HeaderMismatch,
    /// Holds the revision that the client asked for.
    UnsupportedRevision(String),
    UnknownTool,
    /// Holds the URI.
    ResourceNotFound(String),

    // The caller or their client is not allowed or able to make this request now.
    Unauthorized,
    /// Holds the scopes that are required.
    InsufficientScope(Vec<String>),
    RateLimited {
        retry_after_seconds: u64,
    },
    /// The server is at a limit, so a later try may work.
    Busy,
    /// Holds the capabilities that the call needs and the client lacks.
    MissingCapability(Box<Value>),

    // The call itself failed. A tool call reports these as a result, which the model can act on.
    InvalidArguments,
    ForbiddenArgument,
    MissingIdentity,
    DeniedByPolicy,
    AuditUnavailable,
    /// The backend could not be started or reached.
    Unavailable,
    /// The backend reported an error of its own.
    ToolError,
    Timeout,
    /// The backend crashed, or broke its protocol.
    BackendFailed,
    /// The backend was ended because the server is stopping.
    Stopped,
    InvalidResult,
    /// The result was good, but the server had no memory left for this caller's replies.
    ResultDropped,
    /// The client did not answer the backend's questions.
    InputFailed,
    Internal,
}

impl ErrorKind {
    /// An error for a call that did not run.
    pub fn refused(self, message: impl Into<String>) -> CallError {
        CallError {
            kind: self,
            may_have_run: false,
            message: message.into(),
        }
    }

    /// An error for a call that may have run.
    pub fn failed(self, message: impl Into<String>) -> CallError {
        CallError {
            may_have_run: true,
            ..self.refused(message)
        }
    }

    /// Whether a tool call reports this as a result with `isError`, and not as a JSON-RPC error.
    pub fn is_shown_to_model(&self) -> bool {
        matches!(
            self,
            Self::InvalidArguments
                | Self::ForbiddenArgument
                | Self::MissingIdentity
                | Self::DeniedByPolicy
                | Self::AuditUnavailable
                | Self::Unavailable
                | Self::ToolError
                | Self::Timeout
                | Self::BackendFailed
                | Self::Stopped
                | Self::InvalidResult
                | Self::ResultDropped
                | Self::InputFailed
                | Self::Internal
        )
    }

    fn rpc_code(&self, revision: Revision) -> i32 {
        match self {
            Self::ResourceNotFound(_) if revision.has_handshake() => -32002,
            // Older revisions have no such code, so use the client's own: "method not found".
            Self::MissingCapability(_) if revision.has_handshake() => -32601,
            Self::ParseError => -32700,
            Self::InvalidRequest | Self::Unauthorized => -32600,
            Self::MethodNotFound => -32601,
            Self::InvalidParams
            | Self::InvalidMeta
            | Self::InvalidArguments
            | Self::UnknownTool
            | Self::ResourceNotFound(_)
            | Self::InsufficientScope(_) => -32602,
            Self::HeaderMismatch => -32020,
            Self::MissingCapability(_) => -32021,
            Self::UnsupportedRevision(_) => -32022,
            _ => -32603,
        }
    }

    fn rpc_data(&self) -> Option<Value> {
        Some(match self {
            Self::UnsupportedRevision(requested) => {
                json!({ "supported": Revision::ALL, "requested": excerpt(requested, 100) })
            }
            Self::ResourceNotFound(uri) => json!({ "uri": excerpt(uri, LONGEST_MESSAGE) }),
            Self::InsufficientScope(scopes) => json!({ "requiredScopes": scopes }),
            Self::RateLimited {
                retry_after_seconds,
            } => json!({ "retryAfterSeconds": retry_after_seconds }),
            Self::MissingCapability(missing) => json!({ "requiredCapabilities": missing }),
            _ => return None,
        })
    }
}

impl CallError {
    pub fn invalid_request(message: impl Into<String>) -> Self {
        ErrorKind::InvalidRequest.refused(message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        ErrorKind::InvalidParams.refused(message)
    }

    /// The error for a panic. It omits the panic's message, which could contain anything.
    pub fn panicked() -> Self {
        ErrorKind::Internal.failed(
            "zmcp failed on this request, which may have run. This is a bug in zmcp, and its log says where.",
        )
    }

    pub fn too_large(limit: Size) -> Self {
        ErrorKind::InvalidResult.failed(format!("The result {}.", limit.exceeded("message_size")))
    }

    pub fn missing_meta(key: &str) -> Self {
        ErrorKind::InvalidMeta.refused(format!(
            "Invalid params: `_meta` lacks `io.modelcontextprotocol/{key}`; send it with each request, or begin with `initialize`"
        ))
    }

    pub fn unsupported_revision(requested: &str) -> Self {
        ErrorKind::UnsupportedRevision(requested.to_owned()).refused("Unsupported protocol version")
    }

    pub fn resource_not_found(uri: &str) -> Self {
        ErrorKind::ResourceNotFound(uri.to_owned()).refused(format!("Resource not found: {uri}"))
    }

    pub fn missing_capabilities(missing: Value) -> Self {
        let message = format!("This request needs capabilities that the client lacks: {missing}");
        ErrorKind::MissingCapability(missing.into()).failed(message)
    }

    /// Keeps the kind, and changes the message.
    pub fn reworded(self, change: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: change(&self.message),
            ..self
        }
    }

    /// Returns the message truncated for the client. Hide secrets first, or truncation could leave
    /// half of one.
    pub fn short_message(&self) -> String {
        excerpt(&self.message, LONGEST_MESSAGE).into_owned()
    }

    /// The `error` member of a JSON-RPC response.
    pub fn to_rpc(&self, revision: Revision) -> Value {
        let mut error =
            json!({ "code": self.kind.rpc_code(revision), "message": self.short_message() });
        if let Some(data) = self.kind.rpc_data() {
            error["data"] = data;
        }
        error
    }
}
