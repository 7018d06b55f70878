//! The messages exchanged between a running call and its client.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The capabilities that a client declares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Capabilities(Map<String, Value>);

impl Capabilities {
    /// Returns whether the client supports [`Form`](crate::Form) questions.
    pub fn has_forms(&self) -> bool {
        // Form mode predates URL mode, so a client that declares no mode supports forms.
        self.get("elicitation")
            .is_some_and(|modes| modes.get("form").is_some() || !self.has_visits())
    }

    /// Returns whether the client supports [`Visit`](crate::Visit) questions.
    pub fn has_visits(&self) -> bool {
        self.get("elicitation")
            .is_some_and(|modes| modes.get("url").is_some())
    }

    /// Returns whether the client supports [`Sample`](crate::Sample) questions.
    pub fn has_sampling(&self) -> bool {
        self.get("sampling").is_some()
    }

    /// Returns whether the client supports [`Roots`](crate::Roots) questions.
    pub fn has_roots(&self) -> bool {
        self.get("roots").is_some()
    }

    /// Returns whether the client supports an extension, such as `io.modelcontextprotocol/ui`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.get("extensions")
            .is_some_and(|all| all[name].is_object())
    }

    /// Returns a capability by its name in MCP, such as `extensions`, as the JSON that the client
    /// sent.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|capability| capability.is_object())
    }
}

/// The severity of a log message, from lowest to highest.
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

/// A notification from a plugin, which needs no answer.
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        logger: Option<String>,
        data: Value,
    },
    ListsChanged,
    ResourceUpdated {
        uri: String,
    },
}

/// One question for the client, in MCP's JSON format.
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

/// The extra input that a call receives when it is run again after asking the client questions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    /// The client's responses, unmodified, indexed by each question's key.
    pub responses: Map<String, Value>,
    /// The state that the plugin returned with its questions, or `null` if the client did not send
    /// it back.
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
        let matching = candidates
            .into_iter()
            .filter(|candidate| candidate.as_ref().to_lowercase().starts_with(&typed));
        matching
            .map(|candidate| candidate.as_ref().to_owned())
            .collect()
    }
}
