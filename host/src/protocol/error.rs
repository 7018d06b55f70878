//! JSON-RPC errors.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Revision;
use crate::{config::Size, text::excerpt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    ParseError,
    InvalidRequest,
    MethodNotFound,
    InvalidParams,
    /// The request as a whole is malformed, which HTTP tells apart from a method's bad parameter.
    InvalidMeta,
    Internal,
    /// At a limit, so a later try may work.
    Busy,
    /// The caller is at their own limit. The data has `retryAfterSeconds`.
    RateLimited,
    /// The token stopped being valid while the request ran.
    Unauthorized,
    /// The data has `requiredScopes`.
    InsufficientScope,
    /// Only in the revisions with a handshake.
    ResourceNotFound,
    HeaderMismatch,
    MissingCapability,
    UnsupportedRevision,
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i32(match self {
            Self::ParseError => -32700,
            Self::InvalidRequest | Self::Unauthorized => -32600,
            Self::MethodNotFound => -32601,
            Self::InvalidParams | Self::InvalidMeta | Self::InsufficientScope => -32602,
            Self::Internal | Self::Busy | Self::RateLimited => -32603,
            Self::ResourceNotFound => -32002,
            Self::HeaderMismatch => -32020,
            Self::MissingCapability => -32021,
            Self::UnsupportedRevision => -32022,
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct RpcError {
    pub code: Code,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    /// Keeps the message short, since it may quote what the client sent.
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        Self {
            code,
            message: excerpt(message.as_ref(), 2000).into_owned(),
            data: None,
        }
    }

    pub fn invalid_request(message: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }

    pub fn invalid_params(message: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidParams, message)
    }

    pub fn internal(message: impl AsRef<str>) -> Self {
        Self::new(Code::Internal, message)
    }

    /// The panic's own message is left out, since it may quote anything.
    pub fn panicked() -> Self {
        Self::internal(
            "zmcp failed on this request, which may have run. This is a bug in zmcp, and its log says where.",
        )
    }

    pub fn too_large(limit: Size) -> Self {
        Self::internal(format!("The result {}.", limit.exceeded("message_size")))
    }

    pub fn missing_meta(key: &str) -> Self {
        let advice = "send it with each request, or begin with `initialize`";
        Self::new(
            Code::InvalidMeta,
            format!("Invalid params: `_meta` lacks `io.modelcontextprotocol/{key}`; {advice}"),
        )
    }

    pub fn unsupported_revision(requested: &str) -> Self {
        Self::new(Code::UnsupportedRevision, "Unsupported protocol version")
            .with_data(json!({ "supported": Revision::ALL, "requested": excerpt(requested, 100) }))
    }

    pub fn with_data(self, data: Value) -> Self {
        Self {
            data: Some(Box::new(data)),
            ..self
        }
    }
}
