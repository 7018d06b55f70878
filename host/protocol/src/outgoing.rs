//! What the server sends. Each function here returns one line of JSON.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json, value::RawValue};
use zmcp_plugin_api::wire::{Block, Body, InputRequest, PromptMessage, ResourceContents};

use super::{RequestId, Revision};

/// MCP's limit on the suggestions in one answer.
const MAX_SUGGESTIONS: usize = 100;

/// The members of a JSON object. Each stays as it was written, so that no number loses a digit.
pub type Members = IndexMap<String, Box<RawValue>>;

/// The result of a request that a backend answers, in the shape that MCP gives it.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Output {
    Tool(ToolResult),
    Prompt {
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<String>,
        messages: Vec<PromptMessage>,
    },
    Resource {
        contents: [ResourceContents; 1],
    },
    Completion {
        completion: Value,
    },
    /// Another server's prompt, resource contents or completion.
    Foreign(Members),
}

impl Output {
    /// Takes out the members of another server's `_meta`.
    pub fn take_meta(&mut self) -> Option<Members> {
        let (Self::Foreign(members) | Self::Tool(ToolResult { other: members, .. })) = self else {
            return None;
        };
        serde_json::from_str(members.shift_remove("_meta")?.get()).ok()
    }

    pub fn resource(uri: &str, mime_type: &str, body: Body) -> Self {
        Self::Resource {
            contents: [ResourceContents {
                uri: uri.to_owned(),
                mime_type: mime_type.to_owned(),
                body,
            }],
        }
    }

    pub fn suggestions(values: &[String]) -> Self {
        let shown = &values[..values.len().min(MAX_SUGGESTIONS)];
        Self::Completion {
            completion: json!({ "values": shown, "total": values.len(), "hasMore": shown.len() < values.len() }),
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
    /// The other members of another server's result.
    #[serde(flatten)]
    pub other: Members,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Content {
    Block(Block),
    /// A text block that stays JSON-encoded. `type` is always `text`.
    Text {
        r#type: &'static str,
        text: JsonText,
    },
    /// Another server's block, as it was sent.
    Foreign(Box<RawValue>),
}

impl ToolResult {
    pub fn blocks(content: Vec<Block>) -> Self {
        Self {
            content: content.into_iter().map(Content::Block).collect(),
            structured_content: None,
            is_error: false,
            other: Members::new(),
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
            ..Self::blocks(Vec::new())
        }
    }

    /// The text blocks of a failed result, joined. Only text can be masked, so the others are left out.
    pub fn error_text(&self) -> String {
        let blocks: Vec<Value> = self.content.iter().flat_map(serde_json::to_value).collect();
        let texts: Vec<&str> = blocks
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect();
        if texts.is_empty() {
            "The tool failed, and gave no reason.".to_owned()
        } else {
            texts.join("\n")
        }
    }

    /// For a result whose data does not fit the tool's output schema. Clients discard such a result,
    /// unless it is an error. So it becomes one, which keeps its content and starts with `note`.
    pub fn mark_as_unfit(&mut self, note: String) {
        (self.is_error, self.structured_content) = (true, None);
        self.content
            .insert(0, Content::Block(Block::Text { text: note }));
    }

    pub fn failure(message: String) -> Self {
        Self {
            is_error: true,
            ..Self::text(message)
        }
    }
}

/// A string kept in its JSON encoding, so that a plugin's text reaches the client without being
/// decoded and encoded again.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct JsonText(Box<RawValue>);

impl JsonText {
    /// Returns `None` if the string contains an unpaired surrogate escape.
    pub fn decode(&self) -> Option<String> {
        serde_json::from_str(self.0.get()).ok()
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Self(Box::deserialize(deserializer)?);
        let json = text.0.get();
        let is_text = json.starts_with('"') && (!json.contains(r"\u") || text.decode().is_some());
        is_text
            .then_some(text)
            .ok_or_else(|| D::Error::custom("expected a string"))
    }
}

/// Whether a result is complete, and who may cache it. In 2026-07-28 every result states this.
#[derive(Clone, Copy, PartialEq)]
pub enum ResultKind {
    Complete,
    /// Complete, and the same for every caller.
    CacheableByAll,
    CacheableByCaller,
    InputRequired,
    Task,
}

/// A server's name and version.
#[derive(Serialize)]
pub struct Implementation<'a> {
    pub name: &'a str,
    pub version: &'a str,
}

/// A result with the keys that 2026-07-28 adds to each one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamped<'a, T> {
    result_type: &'static str,
    #[serde(flatten)]
    result: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_ms: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_scope: Option<&'static str>,
    #[serde(rename = "_meta")]
    meta: ResultMeta<'a>,
}

#[derive(Serialize)]
struct ResultMeta<'a> {
    #[serde(rename = "io.modelcontextprotocol/serverInfo")]
    server_info: Implementation<'a>,
    #[serde(flatten)]
    foreign: Option<&'a Members>,
}

impl<'a, T> Stamped<'a, T> {
    pub fn new(
        result: &'a T,
        kind: ResultKind,
        server_info: Implementation<'a>,
        foreign_meta: Option<&'a Members>,
    ) -> Self {
        let (result_type, cache_scope) = match kind {
            ResultKind::Complete => ("complete", None),
            ResultKind::CacheableByAll => ("complete", Some("public")),
            ResultKind::CacheableByCaller => ("complete", Some("private")),
            ResultKind::InputRequired => ("input_required", None),
            ResultKind::Task => ("task", None),
        };
        Self {
            result_type,
            result,
            // The TTL is zero, because a new file may change any result at any moment.
            ttl_ms: cache_scope.map(|_| 0),
            cache_scope,
            meta: ResultMeta {
                server_info,
                foreign: foreign_meta,
            },
        }
    }
}

pub fn result(id: &RequestId, result: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Response<'a, T> {
        jsonrpc: &'static str,
        id: &'a RequestId,
        result: &'a T,
    }
    serde_json::to_string(&Response {
        jsonrpc: "2.0",
        id,
        result,
    })
    .expect("a result is plain JSON")
}

/// `error` comes from [`CallError::to_rpc`](crate::CallError::to_rpc).
pub fn error(id: Option<&RequestId>, error: &Value, revision: Revision) -> String {
    if id.is_none() && revision.has_errors_without_id() {
        return format!(r#"{{"jsonrpc":"2.0","error":{error}}}"#);
    }
    // Not through `json!`, which cannot hold an id of more than 64 bits.
    let id = serde_json::to_string(&id).expect("an id is plain JSON");
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

pub fn notification(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}

pub fn request(id: &RequestId, question: &InputRequest) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "method": question.method, "params": question.params })
        .to_string()
}
