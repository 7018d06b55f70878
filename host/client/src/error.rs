//! The ways in which a request to a server fails.

use serde_json::Value;

use crate::oauth::Challenge;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{} (error {})", .0.message, .0.code)]
    Rpc(RpcError),
    /// An HTTP error with no JSON-RPC error in its body.
    #[error("the server answered {0}")]
    Status(reqwest::StatusCode),
    #[error("{0}")]
    SignInNeeded(Challenge),
    /// The server no longer knows the session. If it said so clearly, the request has not run.
    #[error("the server has ended the session")]
    SessionExpired { is_certain: bool },
    #[error(
        "The result is too large to hold in memory: it has too many values, or is larger than a quarter of `limits.buffered_size` in zmcp.toml."
    )]
    TooLarge,
    #[error("the server's answer is not valid JSON-RPC")]
    Malformed,
    /// The request did not reach the server.
    #[error("{0}")]
    NotSent(String),
    /// The request may have run, but no answer came.
    #[error("{0}")]
    Lost(String),
}

/// A JSON-RPC error that a server sent.
#[derive(Clone, Debug)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    pub data: Value,
}

pub const CLOSED: &str = "the server closed the connection";

impl RequestError {
    pub fn closed() -> Self {
        Self::Lost(CLOSED.to_owned())
    }
}

impl RpcError {
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_REVISION: i64 = -32022;
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;

    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: Value::Null,
        }
    }

    /// Takes whatever the `error` member holds, since some servers put only a string there.
    pub(crate) fn read(mut error: Value) -> Self {
        let message = error["message"].as_str().or(error.as_str());
        Self {
            code: error["code"].as_i64().unwrap_or(Self::INTERNAL),
            message: message.map_or_else(|| error.to_string(), str::to_owned),
            data: error.get_mut("data").map(Value::take).unwrap_or_default(),
        }
    }
}
