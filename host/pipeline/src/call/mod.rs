//! The call pipeline: every check and record between a client's request and a backend.
//!
//! In order: rate limit, lookup, scopes; then for each round: coercion and validation, injection,
//! policy, the deadline, the result check; and last redaction, the size limit, audit and metrics.

mod content;
mod dispatch;
mod reply;
mod starting;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicBool},
};

use arc_swap::ArcSwap;
pub use content::Reference;
use parking_lot::Mutex;
pub(crate) use reply::Ending;
pub use reply::Reply;
use reply::masking;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::Notify;
use tokio_util::sync::DropGuard;
use zmcp_common::{
    limits::{Buffers, Lease},
    secrets::{Placeholders, Redactor},
};
use zmcp_plugin_api::{
    Capabilities,
    wire::{Input, InputRequest},
};
use zmcp_protocol::{
    CallError, ErrorKind, Output, ParseCost, RequestId, Revision, ToolResult,
    outgoing::ResultKind,
    tasks::{self, Execution, TaskSupport},
};

use crate::{
    Caller, Catalog, ClientName, Hooks, Observer, Operation, RawCall, Response,
    audit::{Audit, PendingRecord},
    caller::RateLimiter,
    catalog::{Lists, Tool},
    subscriptions::Subscribers,
};

/// Stops a backend that keeps asking an older client, or that of a task. Any other client decides that itself.
const MAX_ROUNDS: usize = 32;

/// The state that lasts from one call to the next.
pub struct Pipeline {
    catalog: ArcSwap<Catalog>,
    /// Notified after each change of `catalog`.
    replaced: Notify,
    pub(crate) subscribers: Subscribers,
    pub audit: Arc<Audit>,
    pub buffers: Arc<Buffers>,
    pub(crate) hooks: Hooks,
    rate_limiter: RateLimiter,
    placeholders: Arc<Placeholders>,
}

/// One request, from its arrival to its reply.
pub struct Call {
    pub id: RequestId,
    pub revision: Revision,
    pub caller: Caller,
    /// Set only if the debug log is on.
    pub client_name: ClientName,
    /// The snapshot that this request sees from start to end.
    pub catalog: Arc<Catalog>,
    pub(crate) pipeline: Arc<Pipeline>,
    /// Every result, error, report and question of this request passes through it.
    redactor: Redactor,
    /// What the backend has reserved for making its reply.
    reserved: Mutex<Option<Lease>>,
    pub(crate) open_questions: Mutex<Option<DropGuard>>,
    /// Set once the backend has said that its work goes on as a task.
    pub(crate) has_become_task: AtomicBool,
}

/// The part of a [`Client`] that gives a call a task.
pub trait TaskHost: Sync {
    /// Answers the request with a task now, if the client takes one. The call itself goes on as before.
    fn start_task(&self) -> Result<(), CallError>;

    fn has_task(&self) -> bool;
}

/// The client's side of a call. The server implements it, for every revision and transport.
pub trait Client: TaskHost {
    fn capabilities(&self) -> &Capabilities;

    fn is_gemini_cli(&self) -> bool;

    /// Returns `None` if the client wants neither progress nor log messages.
    fn observer(&self) -> Option<Observer>;

    /// The answers that this request carries, if it continues an earlier one.
    fn carried_input(&self) -> Result<Option<Input>, CallError>;

    fn ask(
        &self,
        requests: BTreeMap<String, InputRequest>,
        state: Value,
    ) -> impl Future<Output = Result<Asked, CallError>> + Send;
}

pub enum Asked {
    Answered(Input),
    /// The request ends with this result, and the client sends its answers in a new request.
    Deferred(Value),
}

impl Pipeline {
    pub fn new(
        catalog: Catalog,
        audit: Arc<Audit>,
        buffers: Arc<Buffers>,
        hooks: Hooks,
    ) -> Arc<Self> {
        Arc::new(Self {
            buffers,
            catalog: ArcSwap::from_pointee(catalog),
            replaced: Notify::new(),
            subscribers: Subscribers::default(),
            audit,
            hooks,
            rate_limiter: RateLimiter::default(),
            placeholders: Arc::default(),
        })
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.load_full()
    }

    /// Requests in flight finish on the old snapshot. Returns the lists that differ.
    pub fn replace_catalog(&self, catalog: Catalog) -> Lists {
        self.audit.configure(&catalog.config);
        let catalog = Arc::new(catalog);
        let earlier = self.catalog.swap(catalog.clone());
        self.replaced.notify_waiters();
        self.subscribers.renew(&catalog);
        catalog.lists_changed_since(&earlier)
    }

    pub fn begin(self: &Arc<Self>, id: RequestId, revision: Revision, caller: Caller) -> Call {
        let (catalog, redactor) = (self.catalog(), Redactor::new(self.placeholders.clone()));
        catalog
            .secrets
            .everywhere
            .iter()
            .for_each(|secrets| redactor.add(secrets));
        Call {
            id,
            revision,
            caller,
            client_name: ClientName::default(),
            catalog,
            pipeline: self.clone(),
            redactor,
            reserved: Mutex::default(),
            open_questions: Mutex::default(),
            has_become_task: AtomicBool::new(false),
        }
    }

    /// Returns a redactor that hides every known secret, for text that belongs to no one backend.
    pub fn redactor_of_all(&self) -> Redactor {
        let (redactor, secrets) = (Redactor::new(Arc::default()), &self.catalog().secrets);
        (secrets.everywhere.iter().chain(secrets.only_for.values()))
            .for_each(|own| redactor.add(own));
        redactor
    }

    /// Audits a tool call that a transport has refused before it could begin.
    pub async fn record_refusal(
        &self,
        caller: &Caller,
        client: &ClientName,
        name: &str,
        error: &CallError,
    ) {
        let catalog = self.catalog();
        let tool = catalog.tools.get(name).map(Arc::as_ref);
        PendingRecord::new(&self.audit, caller, client, name, tool)
            .finish(Err(error))
            .await;
    }
}

impl Call {
    pub async fn call_tool(
        &self,
        name: Option<&str>,
        arguments: &RawValue,
        client: &impl Client,
    ) -> Reply {
        let tool = name
            .and_then(|name| self.catalog.tools.get(name))
            .map(Arc::as_ref);
        let record = PendingRecord::new(
            &self.pipeline.audit,
            &self.caller,
            &self.client_name,
            name.unwrap_or_default(),
            tool,
        );
        let calling = async {
            self.check_caller()?;
            let name = name.ok_or_else(|| {
                CallError::invalid_params("Invalid params: `name` must be a string")
            })?;
            let tool = tool
                .ok_or_else(|| ErrorKind::UnknownTool.refused(format!("Unknown tool: {name}")))?;
            self.caller.require_scopes(&tool.scopes)?;
            if !arguments.get().starts_with('{') {
                return Err(CallError::invalid_params(
                    "Invalid params: `arguments` must be an object",
                ));
            }
            self.run_rounds(client, ResultKind::Complete, |round| {
                self.tool_round(tool, arguments, &record, round)
            })
            .await
        };
        let ended = calling.await;
        record
            .finish(ended.as_ref().map(|(_, ending)| ending))
            .await;
        let reply = ended.map(|(reply, _)| reply).or_else(|error| {
            // The tasks extension counts a crash as the task's failure, and not as the tool's result.
            let is_crash = matches!(
                error.kind,
                ErrorKind::BackendFailed | ErrorKind::Stopped | ErrorKind::Internal
            );
            if !error.kind.is_shown_to_model() || is_crash && client.has_task() {
                return Err(error);
            }
            let error = self.redacted(error);
            self.log_if_refused(&error);
            self.reply(
                &ToolResult::failure(error.short_message()),
                ResultKind::Complete,
            )
        });
        reply.unwrap_or_else(|error| self.fail(error))
    }

    /// Counts this request towards its caller's rate limit. The methods that reach a backend do that
    /// themselves.
    pub fn check_rate(&self) -> Result<(), CallError> {
        self.pipeline
            .rate_limiter
            .take(&self.caller, self.catalog.config.limits.requests_per_minute)
    }

    fn use_catalog(&mut self, catalog: Arc<Catalog>) {
        if !Arc::ptr_eq(&self.catalog, &catalog) {
            (catalog.secrets.everywhere.iter()).for_each(|secrets| self.redactor.add(secrets));
            self.catalog = catalog;
        }
    }

    pub fn check_caller(&self) -> Result<(), CallError> {
        if self.catalog.config.auth.is_local_suspended && matches!(self.caller, Caller::Local(_)) {
            return Err(ErrorKind::Unauthorized.refused(
                "The request did not run, because `[auth.local]` in zmcp.toml has a mistake. The server's log names it.",
            ));
        }
        self.check_rate()
    }

    /// Calls a backend again with the client's answers, for as long as it asks questions.
    async fn run_rounds<'a, F: Future<Output = Result<Response, CallError>>>(
        &self,
        client: &'a impl Client,
        kind: ResultKind,
        run: impl Fn(Round<'a>) -> F,
    ) -> Result<(Reply, Ending), CallError> {
        let mut input = client.carried_input()?;
        let observer = client.observer().map(|observer| self.redacting(observer));
        for _ in 0..MAX_ROUNDS {
            let round = Round {
                capabilities: client.capabilities(),
                input,
                observer: observer.clone(),
                execution: Execution::default(),
                tasks: client,
            };
            let (mut requests, state) = match run(round).await? {
                Response::Done(output) => return self.deliver(output, kind, client),
                Response::NeedsInput { requests, state } => (requests, state),
            };
            let params = requests
                .values_mut()
                .flat_map(|request| request.params.values_mut());
            params.for_each(|value| self.redactor.value(value));
            // Boxed, so that this rare step does not add its size to the future of every call.
            let asked = Box::pin(client.ask(requests, state)).await?;
            self.open_questions.lock().take().map(DropGuard::disarm);
            match asked {
                Asked::Answered(answers) => input = Some(answers),
                Asked::Deferred(result) => {
                    return Ok((
                        self.reply(&result, ResultKind::InputRequired)?,
                        Ending::InputRequired,
                    ));
                }
            }
        }
        Err(ErrorKind::InputFailed.failed(format!(
            "The server asked for input {MAX_ROUNDS} times without finishing."
        )))
    }

    async fn tool_round(
        &self,
        tool: &Tool,
        arguments: &RawValue,
        record: &PendingRecord<'_>,
        mut round: Round<'_>,
    ) -> Result<Response, CallError> {
        let (raw, injection) = match &tool.wraps {
            Some(wrapped) => (
                &*wrapped.raw,
                Some(Box::pin(wrapped.inject(tool, arguments, self)).await?),
            ),
            None => {
                tool.refuse_supplied_arguments(arguments)?;
                (tool, None)
            }
        };
        // A mask costs time to build, so that is done only if there is an error or a report to mask.
        let mask = || {
            let of_backend = tool.backend.error_mask();
            let mask = match &injection {
                Some(injection) => Some(injection.mask(of_backend.unwrap_or_default())),
                None => of_backend,
            };
            mask.map(|mask| mask.quoting(arguments))
        };
        round.observer = round.observer.map(|observer| match mask() {
            Some(mask) => masking(observer, mask),
            None => observer,
        });
        let raw_arguments = injection
            .as_ref()
            .map_or(arguments, |injection| &injection.arguments);
        match self
            .call_raw_tool(tool, raw, raw_arguments, record, round)
            .await
        {
            Ok(Response::Done(Output::Tool(result))) if result.is_error => {
                let masked = mask()
                    .map(|mask| ToolResult::failure(mask.text(&result.error_text()).into_owned()));
                Ok(Response::Done(Output::Tool(masked.unwrap_or(result))))
            }
            Err(mut error) => {
                mask().inspect(|mask| mask.apply(&mut error.message));
                Err(error)
            }
            response => response,
        }
    }

    /// `raw` is the backend's own tool. It is `tool` itself, unless that is a virtual one.
    async fn call_raw_tool(
        &self,
        tool: &Tool,
        raw: &Tool,
        arguments: &RawValue,
        record: &PendingRecord<'_>,
        mut round: Round<'_>,
    ) -> Result<Response, CallError> {
        let (name, limits) = (&tool.spec.name, &self.catalog.config.limits);
        let invalid =
            |reason: &str| ErrorKind::InvalidArguments.refused(tool.invalid_arguments(reason));
        let arguments = raw
            .input
            .accept(arguments)
            .map_err(|reason| invalid(&reason))?;
        if tool.spec.may_overwrite() && self.pipeline.placeholders.occur_in(&arguments) {
            return Err(invalid(
                "they have a `[hidden]` that stands for a secret in an earlier result, and saving it would destroy that secret; change the rest without writing that part again, or ask the user to",
            ));
        }
        if !self.pipeline.hooks.policies.is_empty() {
            let raw_call = RawCall {
                caller: self.caller.identity().map(|identity| (**identity).clone()),
                tool: name.clone(),
                source: raw.backend.profile().name.clone(),
                raw_tool: raw.raw_name.clone(),
                arguments: json!(arguments),
            };
            let permitted =
                Box::pin(self.pipeline.hooks.permit(raw_call, limits.call_timeout.0)).await;
            permitted.map_err(|reason| {
                ErrorKind::DeniedByPolicy.refused(format!("`{name}` is refused: {reason}"))
            })?;
        }
        round.execution = raw.execution;
        if let Some(support) = raw.execution.task {
            // A client of an older revision cannot declare the extension, and waits instead.
            let lacks_tasks = !self.revision.has_handshake()
                && !round.capabilities.has_extension(tasks::EXTENSION);
            if support == TaskSupport::Required && lacks_tasks {
                return Err(tasks::missing_extension());
            } else if !raw.execution.asks_first || round.input.is_some() {
                round.tasks.start_task()?;
            }
        }
        record.start().await?;
        let operation = Operation::CallTool {
            name: &raw.raw_name,
            arguments: &arguments,
            offer: &raw.offer,
        };
        let mut response = self.dispatch(&*raw.backend, operation, round).await?;
        if let (Response::Done(Output::Tool(result)), Some(schema)) = (&mut response, &raw.output)
            && !result.is_error
        {
            let data = result.structured_content.as_deref();
            let too_large = |reason| {
                ErrorKind::InvalidResult.failed(format!("The result of `{name}` {reason}."))
            };
            (ParseCost::of(data.map_or("", RawValue::get).as_bytes()))
                .fits(limits.buffered_size)
                .map_err(too_large)?;
            let checked = data.map_or(Err("it is not an object".to_owned()), |data| {
                schema.check(data)
            });
            if let Err(reason) = checked {
                let note = format!(
                    "The call to `{name}` ran, so do not repeat it. But its result does not fit its output schema: {reason}."
                );
                // A plugin's author can rely on the schema to keep data in. Another server's cannot.
                if !raw.profile().is_mcp_server {
                    return Err(ErrorKind::InvalidResult.failed(note));
                }
                result.mark_as_unfit(note);
            }
        }
        Ok(response)
    }

    pub(crate) fn hide(&self, secrets: impl IntoIterator<Item = String>) {
        self.redactor.add(&Arc::new(secrets.into_iter().collect()));
    }

    pub(crate) async fn reserve_memory(&self, bytes: usize) {
        // Two calls that each kept their first reservation could wait for each other forever.
        self.reserved.lock().take();
        let lease = self
            .pipeline
            .buffers
            .reserve_reply(&self.caller.holder(), bytes)
            .await;
        *self.reserved.lock() = Some(lease);
    }
}

/// What the client contributes to one round of a call.
struct Round<'a> {
    capabilities: &'a Capabilities,
    input: Option<Input>,
    observer: Option<Observer>,
    /// What the tool that is called declares.
    execution: Execution,
    tasks: &'a dyn TaskHost,
}
