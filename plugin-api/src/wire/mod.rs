//! The JSON that crosses the ABI, as types that the host and the SDK share.
//!
//! Compiled plugins depend on this JSON. It may gain optional keys, methods and kinds of reply;
//! what is here keeps its name and its meaning.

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

/// What `describe` returns.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Description {
    Spec(Box<Spec>),
    Failed(String),
}

/// What a plugin provides, each entry as MCP lists it. They stay JSON here so that the host can
/// refuse one and serve the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub tools: Vec<Value>,
    pub prompts: Vec<Value>,
    pub resources: Vec<Value>,
    pub resource_templates: Vec<Value>,
    /// These two count only as the first `describe` gives them.
    pub needs: Needs,
    pub settings: Option<SettingsSpec>,
}

/// What `call` takes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request<'a> {
    pub method: Method,
    /// A tool's or a prompt's name, or a resource's URI or URI template.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// An object, as the client wrote it: no number has lost a digit.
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
}

/// What `call` returns.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply<Text = String> {
    Text(Text),
    Data(Box<RawValue>),
    Content(Vec<Block>),
    Messages(Vec<PromptMessage>),
    /// In base64.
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
    /// Only from the host, for a [`Job`] that did not run.
    Unavailable(String),
}

/// What a plugin sends to the host's callback.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "camelCase")]
pub enum HostRequest {
    IsCancelled,
    Settings,
    DataDir,
    Event {
        event: Event,
    },
    /// The answer is a [`Reply`].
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
