//! What every kind of backend implements.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, ready},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};
use tokio_util::sync::DropGuard;
use zmcp_common::{
    limits::{Lease, Pool},
    problem::Problem,
    secrets::{Mask, Secrets},
};
use zmcp_config::{Limits, Patterns, VirtualTool};
use zmcp_plugin_api::{
    Capabilities,
    wire::{CompletionRequest, Event, Input, InputRequest},
};
use zmcp_protocol::{
    CallError, Output, PromptSpec, ResourceSpec, TemplateSpec, ToolSpec, skills::SkillSpec,
};

use crate::{Call, Caller, Identity, TaskHost};

/// Something that offers tools, prompts or resources, and answers requests for them.
///
/// A backend checks no scopes, sets no deadline, hides no secrets and writes no audit log. The
/// pipeline does all of that, and only the pipeline can make a [`Request`].
pub trait Backend: Send + Sync {
    /// The facts that stay the same for this backend's life. A change of config makes a new backend.
    fn profile(&self) -> &Profile;

    /// Returns the current offer. Return the same `Arc` until it changes, to avoid recompiling it.
    fn offer(&self) -> Arc<Offer>;

    /// Answers one round of a call. It must not block, and must never repeat a call that may have
    /// started. The pipeline drops the future to cancel the call.
    fn call<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>>;

    /// Lists up to `count` of the resources under [`Offer::scheme`], in the order of their URIs,
    /// starting after the URI `after`.
    fn list_resources<'a>(
        &'a self,
        _after: Option<&'a str>,
        _count: usize,
    ) -> BoxFuture<'a, Vec<ResourceSpec>> {
        ready(Vec::new()).boxed()
    }

    /// Whether a result has given this caller a link to a resource that the offer does not have.
    fn has_linked(&self, _uri: &str, _caller: &Caller) -> bool {
        false
    }

    /// Says whether any client has subscribed to one of its resources. It must not block.
    fn set_subscribed(&self, _uri: &str, _has_subscribers: bool) {}

    /// Returns a mask if the backend may quote its credentials in errors, even truncated or in a
    /// different letter case. With a mask, only the text blocks of a tool's error are forwarded.
    fn error_mask(&self) -> Option<Mask> {
        None
    }

    /// A sentence to add to the error for a call that has timed out, if the backend knows a cause.
    fn explain_timeout(&self) -> Option<&'static str> {
        None
    }
}

#[derive(Default)]
pub struct Profile {
    /// A word for messages, such as `plugin`. The backend's table in the config is `[{kind}s.{name}]`.
    pub kind: &'static str,
    /// The name used in a virtual tool's `from` and in the audit log. Empty for file backends.
    pub name: String,
    /// The file to name when reporting a problem with this backend.
    pub file: PathBuf,
    pub prefix: Option<String>,
    /// A caller needs all of these to see or use anything that it offers.
    pub scopes: Vec<String>,
    /// If set, only these tools are served. Virtual tools can still wrap the others.
    pub expose: Option<Exposed>,
    pub deadline: Deadline,
    /// If set, this limits how many calls run at once. Callers share it fairly.
    pub turns: Option<Arc<Pool>>,
    /// The secrets given to this backend, other than those in the config file.
    pub secrets: Arc<Secrets>,
    /// Whether the backend is another MCP server. That checks `pattern`s and reads URI templates
    /// itself, possibly in a different dialect.
    pub is_mcp_server: bool,
}

/// Which of a backend's tools are served, and with which arguments supplied.
pub struct Exposed {
    pub expose: Patterns,
    pub hide: Patterns,
    /// `fixed` and `inject`, for each tool that has such an argument.
    pub supplied: Option<VirtualTool>,
}

/// How long one round of a call may take.
#[derive(Clone, Copy, Default)]
pub enum Deadline {
    /// What the tool declares, or else `limits.call_timeout`.
    #[default]
    Default,
    /// The `timeout` in the backend's own table.
    Own(Duration),
    /// No deadline. For a backend that only ever waits for the client, which may read slowly.
    None,
}

/// What a backend offers at one moment.
#[derive(Default)]
pub struct Offer {
    pub tools: Vec<Result<ToolSpec, Rejected>>,
    pub prompts: Vec<Result<PromptSpec, Rejected>>,
    pub resources: Vec<Result<ResourceSpec, Rejected>>,
    pub templates: Vec<Result<TemplateSpec, Rejected>>,
    /// Set if the backend is a skill. Its files are in `resources`.
    pub skill: Option<Arc<SkillSpec>>,
    /// A URI scheme, such as `file`, for which this backend is asked before any other. It is for
    /// resources that are too many, or too slow to find, to be in `resources`.
    pub scheme: Option<&'static str>,
    /// What the model should know about using the backend.
    pub instructions: Option<String>,
    /// True until the backend first says what it offers. Until then, a missing tool is not an error.
    pub is_pending: bool,
    /// Set during its first attempt to do so. Lists wait for it until this time, and a request for an
    /// unknown name waits until the attempt ends.
    pub starting: Option<tokio::time::Instant>,
    pub problems: Vec<Problem>,
}

/// An entry of an offer that cannot be served. The others still are.
#[derive(Clone)]
pub struct Rejected {
    pub name: String,
    pub reason: String,
}

impl Offer {
    /// Reads one entry of a list, from the JSON in which MCP lists it.
    pub fn parse<T: DeserializeOwned>(json: &Value) -> Result<T, Rejected> {
        serde_path_to_error::deserialize(json).map_err(|error| Rejected {
            name: json["name"].as_str().unwrap_or_default().to_owned(),
            reason: error.to_string(),
        })
    }
}

/// The values of a prompt's arguments or of a URI template's variables, by name.
pub type Values = BTreeMap<String, String>;

/// Receives a call's progress and log messages. It must not block.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// One round of a call that has passed all of the pipeline's checks.
///
/// Its private field is what makes the pipeline impossible to bypass:
///
/// ```compile_fail,E0451
/// fn forge(real: zmcp_pipeline::Request<'_>) -> zmcp_pipeline::Request<'_> {
///     zmcp_pipeline::Request { caller: None, ..real }
/// }
/// ```
pub struct Request<'a> {
    pub operation: Operation<'a>,
    pub caller: Option<&'a Identity>,
    /// Which kinds of question the client can answer.
    pub capabilities: &'a Capabilities,
    /// The client's answers to the last round's questions.
    pub input: Option<Input>,
    pub observer: Option<Observer>,
    pub limits: &'a Limits,
    /// When the pipeline will stop waiting for this round.
    pub deadline: Option<tokio::time::Instant>,
    /// This call's permit from [`Profile::turns`]. Work that outlives a cancelled call must keep
    /// holding it.
    pub turn: Option<Lease>,
    pub(crate) tasks: &'a dyn TaskHost,
    pub(crate) call: &'a Call,
}

/// What a backend is asked to do. Names are those in the backend's own offer, without a prefix.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    CallTool {
        name: &'a str,
        /// Valid against the tool's schema in `offer`, which may no longer be the latest offer.
        arguments: &'a RawValue,
        offer: &'a Arc<Offer>,
    },
    GetPrompt {
        name: &'a str,
        arguments: &'a Values,
    },
    ReadResource {
        uri: &'a str,
        /// The offered URI or template that `uri` has matched.
        matched: &'a str,
        variables: &'a Values,
        mime_type: Option<&'a str>,
    },
    CompletePrompt {
        name: &'a str,
        request: &'a CompletionRequest,
    },
    CompleteResource {
        template: &'a str,
        request: &'a CompletionRequest,
    },
}

/// How a round ended, if it did not fail.
pub enum Response {
    Done(Output),
    /// The backend is called again with the client's answers and this state.
    NeedsInput {
        requests: BTreeMap<String, InputRequest>,
        state: Value,
    },
}

impl Request<'_> {
    /// Adds secrets to hide in everything sent for this request, such as newly received cookies.
    pub fn hide(&self, secrets: impl IntoIterator<Item = String>) {
        self.call.hide(secrets);
    }

    /// Unlike [`Request::caller`], this tells the local user from an anonymous caller.
    pub fn sender(&self) -> &Caller {
        &self.call.caller
    }

    /// For a round that returns questions: `guard` is dropped if they are known never to be answered.
    pub fn guard_questions(&self, guard: DropGuard) {
        *self.call.open_questions.lock() = Some(guard);
    }

    /// Says that the work has turned out to be a task. This round gets a task's deadline, and a client that
    /// takes tasks gets one.
    pub fn continue_as_task(&self) {
        self.call.has_become_task.store(true, Relaxed);
        // With no room for a task, the client waits for the result, since the work has begun.
        let _ = self.tasks.start_task();
    }

    /// Waits until there is memory for making a reply. A backend that knows how much it needs calls
    /// this first. One that reads its replies from a pipe uses `Buffers::pace` instead.
    pub async fn reserve_memory(&self, bytes: usize) {
        self.call.reserve_memory(bytes).await;
    }
}

impl Exposed {
    pub fn includes(&self, tool: &str) -> bool {
        self.expose.matches(tool) && !self.hide.matches(tool)
    }
}

impl Profile {
    /// The `fixed` and `inject` of this backend's table.
    pub(crate) fn supplied(&self) -> Option<&VirtualTool> {
        self.expose.as_ref()?.supplied.as_ref()
    }

    /// The full name of a key in this backend's table, such as `plugins.hello.timeout`.
    pub(crate) fn setting(&self, key: &str) -> String {
        format!("{}s.{}.{key}", self.kind, self.name)
    }
}
