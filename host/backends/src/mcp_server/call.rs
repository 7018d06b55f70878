//! Passes one round of a call on to a server.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use zmcp_client::{Client, Outgoing, RequestError};
use zmcp_common::{os, text::Printable};
use zmcp_pipeline::{Backend, Offer, Operation, Request, Response};
use zmcp_plugin_api::wire::{Block, CompletionRequest, Input};
use zmcp_protocol::{CallError, Content, ErrorKind, Output, apps, tasks};

use super::{
    McpServer,
    callers::NewCall,
    connection::Connection,
    links,
    questions::{InFlight, Outcome},
    result, roots,
};
use crate::process::denials;

const QUESTION_KINDS: [&str; 3] = ["elicitation", "sampling", "roots"];

/// Has the server checked if a call is dropped at its deadline, since it may be hung for good.
struct CheckIfLate<'a>(&'a Connection, Option<Instant>);

impl McpServer {
    /// The server learns nothing about the caller except the arguments, which kinds of question
    /// their client can answer, and whether it shows views.
    pub(super) async fn relay(&self, mut request: Request<'_>) -> Result<Response, CallError> {
        let mut input = request.input.take();
        let mut call = if let Some(Input { responses, state }) =
            input.take_if(|input| input.state["parked"].is_u64())
        {
            self.resume(
                state["parked"].as_u64().unwrap_or_default(),
                responses,
                &request,
            )?
        } else {
            let answered = input.take_if(|input| input.state[roots::KEY] == true);
            let may_ask_for_roots = answered.is_none() && !is_completion(request.operation);
            if let Some(given) =
                answered.and_then(|mut input| input.responses.shift_remove(roots::KEY))
            {
                self.roots.send_replace(given);
            }
            if may_ask_for_roots && self.needs_roots(&request) {
                return Ok(roots::question());
            }
            let connection = self.connection_for(&request).await?;
            // A server that has only now started for the first time may just have asked for them.
            if may_ask_for_roots && self.needs_roots(&request) {
                return Ok(roots::question());
            }
            self.send(connection, input, &request).await
        };
        self.hide_received_secrets(&request);
        let connection = call.connection.clone();
        let check = CheckIfLate(&connection, request.deadline);
        let outcome = match call.next(&request).await {
            Ok(outcome) => outcome,
            Err(question) => return self.park(call, question, &request),
        };
        drop(check);
        // Also hide any cookies or tokens that came with the result.
        self.hide_received_secrets(&request);
        let id = call.id;
        drop(call);
        self.respond(outcome, id, &connection, &request).await
    }

    fn hide_received_secrets(&self, request: &Request<'_>) {
        if let secrets @ [_, ..] = &self.received_secrets()[..] {
            request.hide(secrets.to_vec());
        }
    }

    /// Returns a connection that is ready for this call.
    async fn connection_for(&self, request: &Request<'_>) -> Result<Arc<Connection>, CallError> {
        let operation = request.operation;
        let delay = (self.backoff.lock().as_ref()).map(|backoff| backoff.check(operation));
        if let Some(delay) = delay
            .transpose()
            .map_err(|error| self.about_itself(error))?
            .flatten()
        {
            Box::pin(sleep(delay)).await;
        }
        let mut connection = self.started().await?;
        if Box::pin(self.is_outdated(&connection)).await {
            self.release(&Arc::downgrade(&connection), None);
            connection = self.started().await?;
            connection.update_roots().await;
        }
        connection.wait_for_subscriptions(self).await;
        connection.let_it_ask_for_roots(request).await;
        if let Operation::CallTool { name, offer, .. } = operation
            && let latest = self.offer()
            && !Arc::ptr_eq(offer, &latest)
            && input_schema(offer, name) != input_schema(&latest, name)
        {
            return Err(ErrorKind::Unavailable.refused(
                "This tool has just changed, so the call did not run. List the tools again.",
            ));
        }
        Ok(connection)
    }

    async fn started(&self) -> Result<Arc<Connection>, CallError> {
        self.connection()
            .await
            .map_err(|failure| match failure.needs_sign_in {
                true => self.sign_in_needed(),
                false => unavailable(),
            })
    }

    /// Whether the call should go to a new process.
    async fn is_outdated(&self, connection: &Connection) -> bool {
        if let Some(sandbox) = &connection.sandbox
            && sandbox.is_outdated().await
        {
            let subject = self.definition.subject();
            tracing::info!(
                "{} is restarted, because a granted path has changed",
                Printable(&subject)
            );
            return true;
        }
        // A server that has had no call has no state to lose.
        connection.events.roots.are_wanted()
            && !connection.update_roots().await
            && connection.events.callers.last_used().is_none()
    }

    async fn send(
        &self,
        connection: Arc<Connection>,
        input: Option<Input>,
        request: &Request<'_>,
    ) -> InFlight {
        let client = connection.client.clone();
        let has_handshake = client.server().has_handshake;
        let (mut outgoing, subject) = self.outgoing(&client, request.operation);
        if let Some(Input { responses, state }) = input.filter(|_| !has_handshake) {
            outgoing = outgoing.with("inputResponses", &responses);
            if !state.is_null() {
                outgoing = outgoing.with("requestState", &state);
            }
        }
        let kinds = QUESTION_KINDS
            .into_iter()
            .filter(|_| !is_completion(request.operation));
        let mut capabilities: serde_json::Map<String, Value> = (kinds
            .filter_map(|kind| Some((kind.to_owned(), request.capabilities.get(kind)?.clone()))))
        .collect();
        let is_task = matches!(request.operation, Operation::CallTool { .. })
            && (self.state.lock().listing.as_ref())
                .is_some_and(|own| own.task_tools.contains(subject));
        let wait = is_task.then(|| client.outgoing("tasks/result"));
        let call = NewCall {
            id: outgoing.id,
            second_id: wait.as_ref().map(|wait| wait.id),
            caller: request.sender(),
            subject,
            can_be_asked: has_handshake && !capabilities.is_empty(),
            observer: request.observer.clone(),
            deadline: request.deadline,
        };
        let mut extensions = json!({ tasks::EXTENSION: {} });
        if request.capabilities.has_extension(apps::EXTENSION) {
            extensions[apps::EXTENSION] = apps::settings();
        }
        capabilities.insert("extensions".to_owned(), extensions);
        outgoing.capabilities = Some(capabilities.into());
        outgoing.wants_progress = request.observer.is_some();
        outgoing.wants_log = request.observer.is_some() && self.definition.table.forward;
        InFlight {
            id: outgoing.id,
            turn: connection.events.callers.enter(call).await,
            is_task: false,
            response: match wait {
                None => async move { client.request(outgoing).await }.boxed(),
                Some(wait) => async move { client.request_as_task(outgoing, wait).await }.boxed(),
            },
            connection,
        }
    }

    /// Returns the request, and the name of what it calls.
    fn outgoing<'a>(&self, client: &Client, operation: Operation<'a>) -> (Outgoing, &'a str) {
        let own_name = |prompt: &'a str| {
            let prefix = self.profile.prefix.as_deref();
            (prefix.and_then(|prefix| prompt.strip_prefix(prefix)?.strip_prefix('_')))
                .unwrap_or(prompt)
        };
        let complete = |reference: Value, request: &CompletionRequest| {
            (client
                .outgoing("completion/complete")
                .with("ref", &reference))
            .with(
                "argument",
                &json!({ "name": request.argument, "value": request.value }),
            )
            .with("context", &json!({ "arguments": request.others }))
        };
        match operation {
            Operation::CallTool {
                name, arguments, ..
            } => (
                client
                    .outgoing("tools/call")
                    .with("name", name)
                    .with("arguments", arguments),
                name,
            ),
            Operation::GetPrompt { name, arguments } => (
                client
                    .outgoing("prompts/get")
                    .with("name", own_name(name))
                    .with("arguments", arguments),
                name,
            ),
            Operation::ReadResource { uri, matched, .. } => {
                (client.outgoing("resources/read").with("uri", uri), matched)
            }
            Operation::CompletePrompt { name, request } => (
                complete(
                    json!({ "type": "ref/prompt", "name": own_name(name) }),
                    request,
                ),
                "",
            ),
            Operation::CompleteResource { template, request } => (
                complete(json!({ "type": "ref/resource", "uri": template }), request),
                "",
            ),
        }
    }

    async fn respond(
        &self,
        outcome: Outcome,
        id: u64,
        connection: &Connection,
        request: &Request<'_>,
    ) -> Result<Response, CallError> {
        let operation = request.operation;
        let mut response = match outcome {
            Ok(result) => {
                self.remember_links(result.get(), request);
                result::read(operation, &result)
            }
            Err(RequestError::Rpc(error)) => result::from_error(operation, error),
            Err(error) => return Err(Box::pin(self.explain(error, connection, operation)).await),
        };
        self.backoff
            .lock()
            .iter_mut()
            .for_each(|backoff| backoff.note_reply(operation));
        match &mut response {
            Ok(Response::Done(Output::Tool(result))) if result.is_error => {
                let note =
                    Box::pin(self.note_on_sandbox(&result.error_text(), id, connection)).await;
                result
                    .content
                    .extend(note.map(|text| Content::Block(Block::Text { text })));
            }
            Err(error) => {
                let note = Box::pin(self.note_on_sandbox(&error.message, id, connection)).await;
                note.inspect(|note| error.message += &format!("\n{note}"));
                // The pipeline masks only the errors of tools.
                if !matches!(operation, Operation::CallTool { .. }) {
                    self.error_mask()
                        .inspect(|mask| mask.apply(&mut error.message));
                }
            }
            Ok(_) => {}
        }
        response
    }

    /// The links of a tool that is served only with injected arguments are left out, since reading one
    /// would go around those.
    fn remember_links(&self, result: &str, request: &Request<'_>) {
        let table = &self.definition.table;
        let uris = links::find(result);
        let is_exposed = || matches!(request.operation, Operation::CallTool { name, .. } if table.expose.matches(name));
        if !uris.is_empty() && (table.forward || is_exposed() && table.supplied.is_none()) {
            let mut links = self.links.lock();
            uris.into_iter()
                .for_each(|uri| links.add(uri, request.sender()));
        }
    }

    /// Says what the sandbox refused, or may have refused, in a call that failed with `message`.
    async fn note_on_sandbox(
        &self,
        message: &str,
        id: u64,
        connection: &Connection,
    ) -> Option<String> {
        let (sandbox, grants) = (connection.sandbox.as_ref()?, self.definition.grants()?);
        if let Some(known) = sandbox.denials.note_on(id) {
            return Some(known);
        } else if !grants.is_sandboxed() || !denials::may_be_denial(message) {
            return None;
        }
        let (grants, gaps) = (grants.clone(), self.workers.gaps());
        Some(denials::note_on_grants(
            &os::blocking(move || grants.explain_grants(&gaps)).await,
        ))
    }

    /// For a call that the server did not answer.
    async fn explain(
        &self,
        error: RequestError,
        connection: &Connection,
        operation: Operation<'_>,
    ) -> CallError {
        let is_script = self.definition.script().is_some();
        let failure = match error {
            RequestError::TooLarge => return ErrorKind::InvalidResult.failed(error.to_string()),
            RequestError::Malformed => return result::malformed(),
            RequestError::SignInNeeded(_) => return self.sign_in_needed(),
            RequestError::NotSent(_) => unavailable(),
            _ if connection.client.is_closed() && !self.definition.is_remote() => {
                let ending = connection.client.describe_exit().await.filter(|_| is_script);
                let crash = ErrorKind::BackendFailed.failed(ending.unwrap_or_else(|| "stopped".to_owned()));
                (self.backoff.lock().get_or_insert_default()).note_crash(operation, connection.number, &crash);
                self.about_itself(crash.reworded(|ending| format!("{ending}. The call may have run")))
            }
            // The reason is left out, since it may quote the arguments, or name a host or a path.
            _ => ErrorKind::BackendFailed
                .failed("The service behind this tool is unavailable or did not answer. The call may have run."),
        };
        tracing::warn!(
            "{} gave no answer to a call",
            Printable(&self.definition.subject())
        );
        connection.events.relist.notify_one();
        failure
    }

    /// Turns a phrase such as "stopped" into a sentence. An upstream's name is not for callers.
    fn about_itself(&self, error: CallError) -> CallError {
        match self.definition.script() {
            Some(script) => crate::plugin_api::about_plugin(&script.name, error),
            None => error.reworded(|ending| format!("The service behind this tool {ending}.")),
        }
    }

    fn sign_in_needed(&self) -> CallError {
        ErrorKind::Unavailable.refused(format!(
            "The service behind this tool needs a sign-in, so the call did not run. Ask the user to run `{}` in a terminal, and then try again.",
            self.login_command()
        ))
    }
}

impl Drop for CheckIfLate<'_> {
    fn drop(&mut self) {
        if self.1.is_some_and(|deadline| deadline <= Instant::now()) {
            self.0.events.relist.notify_one();
        }
    }
}

/// The reason goes only to the log, because it may name a host, a path or a program.
fn unavailable() -> CallError {
    ErrorKind::Unavailable.refused(
        "The service behind this tool is unavailable, so the call did not run. Try again later. `zmcp check` shows the reason.",
    )
}

fn is_completion(operation: Operation<'_>) -> bool {
    matches!(
        operation,
        Operation::CompletePrompt { .. } | Operation::CompleteResource { .. }
    )
}

fn input_schema<'a>(offer: &'a Offer, name: &str) -> Option<&'a Value> {
    let tool = offer
        .tools
        .iter()
        .flatten()
        .find(|tool| tool.name == name)?;
    Some(&tool.input_schema)
}
