//! What the server sends.

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use zmcp_plugin_api::wire::{Block, InputRequest};

use super::{JsonText, RequestId, Revision, RpcError};

/// A finished response: one line of JSON.
#[derive(Debug)]
pub struct Reply {
    pub json: String,
    pub error: Option<RpcError>,
}

#[derive(Serialize)]
struct Response<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Option<&'a RequestId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a RpcError>,
}

impl Reply {
    pub fn result(id: &RequestId, result: &impl Serialize) -> Self {
        let response = Response {
            jsonrpc: "2.0",
            id: Some(Some(id)),
            result: Some(result),
            error: None,
        };
        Self {
            json: to_json(&response),
            error: None,
        }
    }

    pub fn error(id: Option<&RequestId>, error: &RpcError, revision: Revision) -> Self {
        let id = (id.is_some() || !revision.has_errors_without_id()).then_some(id);
        let response = Response::<()> {
            jsonrpc: "2.0",
            id,
            result: None,
            error: Some(error),
        };
        Self {
            json: to_json(&response),
            error: Some(error.clone()),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub content: Vec<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Box<RawValue>>,
    pub is_error: bool,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Content {
    Block(Block),
    /// Its `type` is `text`.
    Text {
        r#type: &'static str,
        text: JsonText,
    },
    /// An upstream's, which may have keys that a plugin's cannot.
    Foreign(Value),
}

impl ToolResult {
    pub fn blocks(content: Vec<Block>) -> Self {
        Self {
            content: content.into_iter().map(Content::Block).collect(),
            structured_content: None,
            is_error: false,
        }
    }

    pub fn text(text: String) -> Self {
        Self::blocks(vec![Block::Text { text }])
    }

    pub fn json_text(text: JsonText) -> Self {
        Self {
            content: vec![Content::Text {
                r#type: "text",
                text,
            }],
            structured_content: None,
            is_error: false,
        }
    }

    pub fn failure(message: String) -> Self {
        Self {
            is_error: true,
            ..Self::text(message)
        }
    }
}

pub fn notification(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}

pub fn request(id: &RequestId, question: &InputRequest) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "method": question.method, "params": question.params })
        .to_string()
}

fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("protocol types are plain JSON")
}
