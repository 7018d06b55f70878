//! Carries the questions of a server with the `initialize` handshake, and those of any server's task.
//!
//! Such a server asks in the middle of a call, but a backend must end its round in order to ask. So the
//! call is *parked*: its request stays open, until the next round brings the answer.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use zmcp_client::{Question, RequestError, RpcError};
use zmcp_pipeline::{Operation, Request, Response};
use zmcp_protocol::{CallError, ErrorKind, require_capabilities};

use super::{McpServer, callers::Turn, connection::Connection};

/// The key of the one question in a round.
const KEY: &str = "question";
const MAX_PARKED: usize = 1000;
/// How long a server has to end a call after it has been told that no answer will come.
const WIND_DOWN_TIME: Duration = Duration::from_secs(2);

pub type Outcome = Result<Box<RawValue>, RequestError>;

/// A request that the server has not answered yet. Dropping it cancels the request.
pub struct InFlight {
    pub id: u64,
    pub response: BoxFuture<'static, Outcome>,
    pub turn: Turn,
    /// Whether the server has answered with a task, which `response` now follows.
    pub is_task: bool,
    pub connection: Arc<Connection>,
}

/// By a random key, which travels in the round's sealed state.
#[derive(Default)]
pub struct Parked(Arc<Mutex<HashMap<u64, ParkedCall>>>);

struct ParkedCall {
    call: InFlight,
    question: Question,
    /// Cancelled when the call is resumed or given up.
    over: CancellationToken,
}

impl InFlight {
    /// Waits for the response, or for a question that the caller's client is able to answer.
    pub async fn next(&mut self, request: &Request<'_>) -> Result<Outcome, Question> {
        loop {
            if self.is_task {
                request.continue_as_task();
            }
            tokio::select! {
                biased;
                outcome = &mut self.response => {
                    let is_tool = matches!(request.operation, Operation::CallTool { .. });
                    let result = outcome.as_ref().ok().filter(|_| is_tool && !self.is_task);
                    if let Some(task) = result.and_then(|result| self.connection.client.task_in(result)) {
                        (self.is_task, self.response) = (true, Box::pin(task.follow(Some(self.id))));
                        continue;
                    }
                    self.turn.is_answered = true;
                    return Ok(outcome);
                }
                Some(question) = self.turn.questions.recv() => {
                    match require_capabilities([&question.request], request.capabilities) {
                        Ok(()) if question.answer.is_closed() => {}
                        Ok(()) => return Err(question),
                        // The server may be able to do without.
                        Err(lack) => question.reply(Err(RpcError::new(RpcError::METHOD_NOT_FOUND, lack.message))),
                    }
                }
            }
        }
    }
}

impl McpServer {
    /// Ends a round with the server's question.
    pub(super) fn park(
        &self,
        call: InFlight,
        question: Question,
        request: &Request<'_>,
    ) -> Result<Response, CallError> {
        let mut all = self.parked.0.lock();
        if all.len() >= MAX_PARKED {
            return Err(ErrorKind::InputFailed.failed(format!(
                "The call was ended, because {MAX_PARKED} others are already waiting for answers."
            )));
        }
        let key =
            getrandom::u64().map_err(|error| ErrorKind::Internal.failed(error.to_string()))?;
        let (mut asked, over) = (
            question.request.clone(),
            self.workers.stopping.child_token(),
        );
        // It names the question in the server's session. An older client is given one of zmcp's.
        asked.params.shift_remove("elicitationId");
        call.turn.park();
        request.guard_questions(over.clone().drop_guard());
        all.insert(
            key,
            ParkedCall {
                call,
                question,
                over: over.clone(),
            },
        );
        let (parked, time_limit) = (self.parked.0.clone(), request.limits.input_timeout.0);
        tokio::spawn(async move {
            let _ = timeout(time_limit, over.cancelled()).await;
            let abandoned = parked.lock().remove(&key);
            if let Some(ParkedCall {
                mut call, question, ..
            }) = abandoned
            {
                question.reply(Err(RpcError::new(
                    RpcError::INTERNAL,
                    "The client did not answer",
                )));
                call.turn.questions.close();
                call.turn.is_answered = timeout(WIND_DOWN_TIME, &mut call.response).await.is_ok();
            }
        });
        Ok(Response::NeedsInput {
            requests: [(KEY.to_owned(), asked)].into(),
            state: json!({ "parked": key }),
        })
    }

    /// Gives the server the answer that a round has brought, and returns the call that waited for it.
    pub(super) fn resume(
        &self,
        key: u64,
        mut answers: Map<String, Value>,
        request: &Request<'_>,
    ) -> Result<InFlight, CallError> {
        let Some(ParkedCall {
            call,
            question,
            over,
        }) = self.parked.0.lock().remove(&key)
        else {
            return Err(ErrorKind::InputFailed.failed(
                "The call that asked this question is no longer waiting, so the answer was not used. Make the call again.",
            ));
        };
        over.cancel();
        call.turn.resume(request.observer.clone());
        let missing = || RpcError::new(RpcError::INTERNAL, "The client did not answer");
        question.reply(answers.shift_remove(KEY).ok_or_else(missing));
        Ok(call)
    }
}
