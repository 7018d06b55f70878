//! One request, with what the server knows about its client. It is the pipeline's [`Client`].

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Map, Value, json, value::RawValue};
use tokio_util::task::task_tracker::TaskTrackerToken;
use zmcp_common::limits::Lease;
use zmcp_pipeline::{Asked, Call, Caller, Client, Observer, Reply, TaskHost};
use zmcp_plugin_api::{
    Capabilities, LogLevel,
    wire::{Input, InputRequest},
};
use zmcp_protocol::{
    CallError, ErrorKind, Meta, Method, Params, Rejection, Request, RequestId, Revision,
    outgoing::ResultKind, tasks::EXTENSION as TASKS, typed_words::KnownClient,
};

use crate::{
    outbox::Outbox,
    reports, rounds,
    server::{Admission, Server},
    session::Session,
    tasks::{self, Task, TaskSlot},
};

pub struct Exchange {
    pub call: Call,
    pub method: Method,
    pub params: Params,
    pub server: Arc<Server>,
    pub session: Arc<Session>,
    pub outbox: Outbox,
    client: ClientInfo,
    /// Its place under `limits.calls_in_flight`, which it gives up while it waits for its client.
    place: Mutex<Option<Lease>>,
    /// Set for a tool call whose client takes tasks.
    slot: Option<Arc<TaskSlot>>,
    _memory: Lease,
    _running: TaskTrackerToken,
}

struct ClientInfo {
    revision: Revision,
    capabilities: Arc<Capabilities>,
    /// As its handshake has named it.
    known_as: KnownClient,
    /// The lowest level of log message that it wants, if any.
    log_level: Option<LogLevel>,
    progress_token: Option<RequestId>,
}

impl Exchange {
    /// The error is the reply to a request that cannot be served.
    pub fn open(
        server: &Arc<Server>,
        session: &Arc<Session>,
        caller: &Caller,
        Request {
            id,
            method,
            params,
            meta,
            ..
        }: Request,
        outbox: &Outbox,
        admission: Admission,
    ) -> Result<Self, Reply> {
        let client_name = session.client_name(Some(&params));
        let (method, client) = match meta.and_then(|meta| identify(&method, meta, session)) {
            Ok(identified) => identified,
            Err(error) => {
                let id = Some(id);
                return Err(session.refuse_from(&client_name, &Rejection { id, error }));
            }
        };
        let mut call = server.pipeline.begin(id, client.revision, caller.clone());
        call.client_name = client_name;
        Ok(Self {
            call,
            method,
            params,
            server: server.clone(),
            session: session.clone(),
            outbox: outbox.clone(),
            client,
            place: Mutex::new(Some(admission.calls)),
            slot: None,
            _memory: admission.memory,
            _running: server.exchanges.token(),
        })
    }

    pub async fn call_tool(&self) -> Reply {
        let name = self.params.text("name");
        self.call
            .call_tool(name.as_deref(), self.arguments(), self)
            .await
    }

    pub fn known_client(&self) -> KnownClient {
        if self.client.revision.has_handshake() {
            return self.client.known_as;
        }
        KnownClient::named(self.params.client_name().as_deref())
    }

    pub fn takes_tasks(&self) -> bool {
        !self.client.revision.has_handshake() && self.client.capabilities.has_extension(TASKS)
    }

    /// Lets the call outlive its request. It lets go of the request's stream, which could not end otherwise.
    pub fn allow_task(&mut self) -> Arc<TaskSlot> {
        let slot = TaskSlot::new(self.observer());
        (self.outbox, _) = Outbox::new(&self.server.pipeline.buffers, self.call.caller.holder());
        self.slot.insert(slot).clone()
    }

    fn task(&self) -> Option<&Arc<Task>> {
        self.slot.as_ref()?.task.get()
    }

    fn arguments(&self) -> &RawValue {
        self.params
            .get("arguments")
            .unwrap_or_else(|| serde_json::from_str("{}").expect("valid JSON"))
    }

    /// Replies with an empty result.
    pub fn acknowledge(&self) -> Result<Reply, CallError> {
        self.call.reply(&Map::new(), ResultKind::Complete)
    }

    /// What a `requestState` is tied to, so that it is refused for any other caller or request.
    fn binding(&self) -> Value {
        let subject = match self.method {
            Method::ReadResource => json!(self.params.text("uri")),
            // Arguments that do not parse never reach a backend, so no state is sealed for them.
            _ => serde_json::to_value((self.params.text("name"), self.arguments()))
                .unwrap_or_default(),
        };
        let mut binding = json!([
            "requestState",
            self.call.caller.owner(),
            self.method,
            subject
        ]);
        // A client may write the arguments in another order when it retries.
        binding.sort_all_objects();
        binding
    }
}

impl TaskHost for Exchange {
    fn start_task(&self) -> Result<(), CallError> {
        if let Some(slot) = self.slot.as_ref().filter(|_| !self.has_task()) {
            let tool =
                (self.params.text("name")).and_then(|name| self.call.catalog.tools.get(&name));
            let scopes = tool.map(|tool| tool.scopes.clone()).unwrap_or_default();
            slot.fill(self.server.tasks.create(&self.call.caller, scopes)?);
            // From now on it counts as a task, and not as a call.
            self.place.lock().take();
        }
        Ok(())
    }

    fn has_task(&self) -> bool {
        self.task().is_some()
    }
}

impl Client for Exchange {
    fn capabilities(&self) -> &Capabilities {
        &self.client.capabilities
    }

    fn is_gemini_cli(&self) -> bool {
        self.client.known_as == KnownClient::GeminiCli
    }

    fn observer(&self) -> Option<Observer> {
        if let Some(slot) = &self.slot {
            return Some(slot.observer());
        }
        let ClientInfo {
            progress_token,
            log_level,
            ..
        } = &self.client;
        (progress_token.is_some() || log_level.is_some()).then(|| {
            reports::observer(
                progress_token.clone(),
                *log_level,
                self.outbox.clone(),
                self.server.limits.message_size,
            )
        })
    }

    fn carried_input(&self) -> Result<Option<Input>, CallError> {
        let has = |key| self.params.get(key).is_some();
        let is_retry =
            !self.client.revision.has_handshake() && (has("requestState") || has("inputResponses"));
        is_retry
            .then(|| rounds::carried_input(&self.params, &self.server.sealer, &self.binding()))
            .transpose()
    }

    /// In 2026-07-28 the questions are the result, or wait in the call's task. An older client is sent them as requests.
    async fn ask(
        &self,
        requests: BTreeMap<String, InputRequest>,
        state: Value,
    ) -> Result<Asked, CallError> {
        zmcp_protocol::require_capabilities(requests.values(), &self.client.capabilities)?;
        let (server, revision) = (&self.server, self.client.revision);
        let timeout = self.call.catalog.config.limits.input_timeout.0;
        if let Some(task) = self.task() {
            let responses = tasks::ask(task, requests, server, timeout).await?;
            return Ok(Asked::Answered(Input { responses, state }));
        } else if !revision.has_handshake() {
            let state = server.sealer.seal(&self.binding(), &state, timeout);
            return Ok(Asked::Deferred(
                json!({ "inputRequests": requests, "requestState": state }),
            ));
        }
        // While it waits, it counts as a stream and not as a call. Otherwise waiting calls could fill
        // the limit, and keep the client's answers from being read.
        let _stream = (server.open_stream(&self.call.caller))
            .map_err(|busy| busy.kind.failed(busy.message))?;
        self.place.lock().take();
        let asking = self
            .session
            .questions
            .ask_all(requests, &self.outbox, revision, timeout);
        let closed = || {
            ErrorKind::InputFailed.failed("The connection was closed before the client answered.")
        };
        let answered = self.session.while_open(&server.closing, async {
            tokio::select! {
                biased;
                responses = asking => responses,
                // Once the stream is gone, the result could never be delivered.
                () = self.outbox.closed() => Err(closed()),
            }
        });
        let responses = answered.await.ok_or_else(closed)??;
        let place = server.calls.take(&self.call.caller.holder(), 1).await;
        *self.place.lock() = Some(place);
        Ok(Asked::Answered(Input { responses, state }))
    }
}

/// A request speaks the revision in its `_meta`, or else the one of its session's handshake.
fn identify(
    method: &str,
    meta: Meta,
    session: &Session,
) -> Result<(Method, ClientInfo), CallError> {
    let not_found = || ErrorKind::MethodNotFound.refused(format!("Method not found: {method}"));
    let declared = (meta.revision.as_deref())
        .map(|date| Revision::parse(date).ok_or_else(|| CallError::unsupported_revision(date)));
    let (declared, handshake) = (declared.transpose()?, session.handshake());
    let method = Method::parse(method).ok_or_else(not_found)?;
    let revision = match (declared, &handshake) {
        // `server/discover` is how a client learns the revisions, whichever of them it tries first.
        (Some(_), _) if method == Method::Discover => Revision::LATEST,
        (Some(declared), _) => declared,
        (None, Some(handshake)) => handshake.revision,
        (None, None) if method.may_precede_handshake() => Revision::LATEST_WITH_HANDSHAKE,
        (None, None) => return Err(CallError::missing_meta("protocolVersion")),
    };
    let known_as = (handshake.as_ref()).map_or(KnownClient::Other, |handshake| handshake.client);
    let (capabilities, log_level) = if revision.has_handshake() {
        // Without a handshake there is no session for an answer to come back in, so such a client
        // has no capabilities and is asked nothing.
        let capabilities = handshake.map(|handshake| handshake.capabilities);
        (
            capabilities.unwrap_or_default(),
            Some(*session.log_level.lock()),
        )
    } else {
        (
            meta.capabilities
                .ok_or_else(|| CallError::missing_meta("clientCapabilities"))?,
            meta.log_level,
        )
    };
    if !method.exists_in(revision) {
        return Err(not_found());
    }
    Ok((
        method,
        ClientInfo {
            revision,
            capabilities,
            known_as,
            log_level,
            progress_token: meta.progress_token,
        },
    ))
}
