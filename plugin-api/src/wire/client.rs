//! What passes between a running call and its client.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a client says that it can do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Capabilities(Map<String, Value>);

impl Capabilities {
    /// Whether it can be asked a [`Form`](crate::Form).
    pub fn has_forms(&self) -> bool {
        // Forms came first, so a client that names no mode has them.
        self.get("elicitation")
            .is_some_and(|modes| modes.get("form").is_some() || !self.has_visits())
    }

    /// Whether it can be asked a [`Visit`](crate::Visit).
    pub fn has_visits(&self) -> bool {
        self.get("elicitation")
            .is_some_and(|modes| modes.get("url").is_some())
    }

    /// Whether it can be asked a [`Sample`](crate::Sample).
    pub fn has_sampling(&self) -> bool {
        self.get("sampling").is_some()
    }

    /// Whether it can be asked for [`Roots`](crate::Roots).
    pub fn has_roots(&self) -> bool {
        self.get("roots").is_some()
    }

    /// Any capability as MCP has it, such as `extensions`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|capability| capability.is_object())
    }
}

/// How serious a log message is, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// What a plugin reports without waiting for an answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    Progress {
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    Log {
        level: LogLevel,
        data: Value,
    },
    ListsChanged,
    ResourceUpdated {
        uri: String,
    },
}

/// One question for the client, as MCP has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputRequest {
    pub method: InputMethod,
    #[serde(default)]
    pub params: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum InputMethod {
    #[serde(rename = "elicitation/create")]
    Elicit,
    #[serde(rename = "sampling/createMessage")]
    Sample,
    #[serde(rename = "roots/list")]
    ListRoots,
}

/// What a later round of a call gets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    /// As the client sent them, by the questions' keys.
    pub responses: Map<String, Value>,
    /// What the plugin gave with its questions, or `null` where the client did not send it back.
    pub state: Value,
}

/// The arguments of a request for completion.
#[derive(Debug, Serialize, Deserialize)]
pub struct CompletionRequest {
    pub argument: String,
    pub value: String,
    pub others: BTreeMap<String, String>,
}

impl CompletionRequest {
    pub fn among(&self, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        let typed = self.value.to_lowercase();
        let fitting = candidates
            .into_iter()
            .filter(|candidate| candidate.as_ref().to_lowercase().starts_with(&typed));
        fitting
            .map(|candidate| candidate.as_ref().to_owned())
            .collect()
    }
}
