//! The one road that every call takes: authorize, validate, inject, call under a deadline, audit.

mod access;
mod content;
mod fault;
mod hooks;
mod plugin;
mod tool;
mod trail;
mod upstream;

use std::{collections::BTreeMap, sync::Arc};

pub use access::require_scopes;
pub use content::{complete, get_prompt, read_resource};
use fault::Failure;
pub use fault::{Fault, Finished};
pub use hooks::{Hooks, RawCall};
use serde_json::Value;
pub use trail::Trail;
use zmcp_plugin_api::{
    Capabilities,
    wire::{Input, InputRequest},
};

use crate::{
    audit::Audit,
    catalog::KnownSecrets,
    config::Limits,
    plugins::Observer,
    protocol::Caller,
    secrets::{Placeholders, Redactor},
};

/// What lasts from one call to the next.
pub struct Dispatcher {
    pub audit: Arc<Audit>,
    pub rates: access::Rates,
    pub placeholders: Arc<Placeholders>,
    hooks: Hooks,
}

/// What one round of a call knows about its client.
pub struct Call<'a> {
    pub limits: &'a Limits,
    pub caller: &'a Caller,
    pub capabilities: &'a Capabilities,
    pub observer: Option<Observer>,
    pub input: Option<Input>,
    pub secrets: &'a KnownSecrets,
    /// Whatever is sent for this request passes through it.
    pub redactor: &'a Redactor,
}

/// How a round ended.
pub enum Round<T> {
    Done(T),
    NeedsInput {
        requests: BTreeMap<String, InputRequest>,
        state: Value,
    },
    /// An upstream needs these capabilities of the client.
    Lacks(Value),
}

impl Dispatcher {
    pub fn new(audit: Arc<Audit>, hooks: Hooks) -> Self {
        Self {
            audit,
            rates: Default::default(),
            placeholders: Arc::default(),
            hooks,
        }
    }
}

impl Call<'_> {
    fn hide_secrets_of(&self, source: &str) {
        if let Some(secrets) = self.secrets.only_for(source) {
            self.redactor.add(secrets);
        }
    }
}

impl<T> Round<T> {
    fn map<U>(self, change: impl FnOnce(T) -> U) -> Round<U> {
        match self {
            Self::Lacks(capabilities) => Round::Lacks(capabilities),
            Self::Done(value) => Round::Done(change(value)),
            Self::NeedsInput { requests, state } => Round::NeedsInput { requests, state },
        }
    }
}

/// `key` is the source's own, where it has one.
fn timed_out(deadline: std::time::Duration, key: Option<String>, more: &str) -> Failure {
    let key = key.unwrap_or_else(|| "limits.call_timeout".to_owned());
    Fault::Timeout.because(format!(
        "The call timed out after {deadline:?} (`{key}` in zmcp.toml).{more}"
    ))
}
