//! The JSON that crosses the ABI, as types that the host and the SDK share.
//!
//! Plugins that are already compiled depend on this JSON. Optional keys, methods and kinds of reply
//! may be added, but existing ones must keep their names and meanings.

mod caller;
mod client;
mod content;
mod needs;

use std::{borrow::Cow, collections::BTreeMap};

pub use caller::*;
pub use client::*;
pub use content::*;
pub use needs::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// The value that the ABI's `describe` returns.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Description {
    Spec(Box<Spec>),
    Failed(String),
}

/// Everything that a plugin provides, with each entry in the format of MCP's list results. The
/// entries stay untyped JSON here, so that the host can reject an invalid one and still serve the
/// others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The name under which `zmcp add` installs the plugin.
    pub name: Option<String>,
    pub version: Option<String>,
    pub tools: Vec<Value>,
    pub prompts: Vec<Value>,
    pub resources: Vec<Value>,
    pub resource_templates: Vec<Value>,
    /// The host takes this and the keys below from the first `describe`, and ignores later changes.
    pub needs: Needs,
    pub settings: Option<SettingsSpec>,
    pub hooks: Hooks,
}

/// The optional methods that a plugin answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hooks {
    /// [`Method::Describe`].
    pub describe: bool,
    /// [`Method::Stop`].
    pub stop: bool,
}

/// The request that the ABI's `call` takes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request<'a> {
    pub method: Method,
    /// A tool's or a prompt's name, or a resource's URI or URI template.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// The arguments object as the client wrote it. It is kept as text so that numbers lose no
    /// precision.
    #[serde(borrow)]
    pub arguments: &'a RawValue,
    #[serde(default)]
    pub capabilities: Cow<'a, Capabilities>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Input>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Cow<'a, Caller>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Method {
    #[serde(rename = "tools/call")]
    CallTool,
    #[serde(rename = "prompts/get")]
    GetPrompt,
    #[serde(rename = "prompts/complete")]
    CompletePrompt,
    #[serde(rename = "resources/read")]
    ReadResource,
    #[serde(rename = "resources/complete")]
    CompleteResource,
    #[serde(rename = "isolated/run")]
    RunIsolated,
    /// Asks a plugin that has its settings and its grants for its lists. The reply is a [`Description`].
    #[serde(rename = "plugin/describe")]
    Describe,
    /// Tells a plugin that its worker is about to end.
    #[serde(rename = "plugin/stop")]
    Stop,
}

impl Method {
    /// Returns the request for one of the [`Hooks`], which take no name and no arguments.
    pub fn hook_request(self) -> String {
        serde_json::json!({ "method": self, "name": "", "arguments": {} }).to_string()
    }
}

/// The reply that the ABI's `call` returns.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply<Text = String> {
    Text(Text),
    Data(Box<RawValue>),
    Content(Vec<Block>),
    Messages(Vec<PromptMessage>),
    /// Binary data, encoded in base64.
    Blob(String),
    NotFound,
    Suggestions(Vec<String>),
    InputRequired {
        requests: BTreeMap<String, InputRequest>,
        state: Value,
    },
    InvalidArguments(String),
    Failed(String),
    Panicked(String),
    /// A [`Job`] could not be run. Only the host sends this reply.
    Unavailable(String),
}

/// A request that a plugin sends to the host's callback.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "camelCase")]
pub enum HostRequest {
    IsCancelled,
    Settings,
    DataDir,
    /// Asks what the server's log shows: `off`, `error`, `warn`, `info`, `debug` or `trace`.
    LogLevel,
    Event {
        event: Event,
    },
    /// Runs a job in another worker. The host responds with a [`Reply`].
    Isolate {
        job: Job,
    },
}

/// A function to run in another worker.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    pub arguments: Value,
    pub timeout: std::time::Duration,
}

impl Job {
    pub fn request(&self) -> String {
        serde_json::json!({ "method": Method::RunIsolated, "name": self.name, "arguments": self.arguments }).to_string()
    }

    pub fn timed_out(&self) -> Reply {
        Reply::Failed(format!("took more than {:?}", self.timeout))
    }
}
