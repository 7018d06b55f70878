//! The tasks extension, and what a tool declares about how it runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use zmcp_common::units::Timeout;
use zmcp_plugin_api::wire::InputRequest;

use crate::{CallError, ToolSpec};

pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// The key of zmcp's own settings in a tool's `_meta`, and of a task's [`Progress`] in its `_meta`.
pub const OWN_META: &str = "zmcp";

/// A tool's `_meta.zmcp`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Execution {
    pub timeout: Option<Timeout>,
    pub task: Option<TaskSupport>,
    /// Whether its task begins only once its first questions have been answered.
    pub asks_first: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskSupport {
    Optional,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Working,
    InputRequired,
    Completed,
    Failed,
    Cancelled,
}

/// What `tasks/get` returns. Without its last three members, it is also the result that creates a task.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskState<'a> {
    pub task_id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_message: Option<String>,
    #[serde(skip_deserializing)]
    pub created_at: String,
    #[serde(skip_deserializing)]
    pub last_updated_at: String,
    #[serde(skip_deserializing)]
    pub ttl_ms: Option<u64>,
    pub poll_interval_ms: Option<serde_json::Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<BTreeMap<String, InputRequest>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub result: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a RawValue>,
}

/// The extension has only a message for this, so zmcp adds the numbers to a task's `_meta`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub progress: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl Execution {
    /// Takes it out of a spec, since it means nothing to clients. The error says what is wrong with it.
    pub fn take_from(spec: &mut ToolSpec) -> Result<Self, String> {
        let meta = spec.other.get_mut("_meta").and_then(Value::as_object_mut);
        let Some(own) = meta.and_then(|meta| meta.shift_remove(OWN_META)) else {
            return Ok(Self::default());
        };
        if spec.other["_meta"] == json!({}) {
            spec.other.shift_remove("_meta");
        }
        Self::deserialize(own)
            .map_err(|error| {
            format!(r#"its `_meta.{OWN_META}` has a mistake ({error}); it takes "timeout": "10m", "task": "optional" or "required", and "asks_first": true"#)
        })
    }
}

/// The error for a client that needs the extension and has not declared it.
pub fn missing_extension() -> CallError {
    CallError::missing_capabilities(json!({ "extensions": { EXTENSION: {} } }))
}
