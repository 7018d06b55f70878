//! Waits for a tool call that runs as a task: one of the tasks extension, or one of 2025-11-25.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::sync::oneshot;
use zmcp_plugin_api::wire::{self, InputRequest};
use zmcp_protocol::tasks::{OWN_META, Progress, Status, TaskState};

use crate::{Client, Event, Outgoing, Question, RequestError, RpcError, message::Outcome};

const USUAL_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The bounds on what a server may ask for.
const POLL_INTERVALS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(30));
/// The pauses, in seconds, after requests about a task that fail in a row.
const RETRY_DELAYS: [u64; 6] = [1, 2, 4, 8, 15, 30];

/// How long a client that is closing waits for its tasks to be cancelled.
pub const TIME_TO_CANCEL: Duration = Duration::from_secs(2);

/// A task that the server has just created. Dropping it before it has ended cancels it.
pub struct RemoteTask {
    client: Arc<Client>,
    id: String,
    poll_interval: Duration,
    has_ended: bool,
}

impl Client {
    /// Returns the task, if this result of a tool call is one.
    pub fn task_in(self: &Arc<Self>, result: &RawValue) -> Option<RemoteTask> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Created {
            result_type: String,
            task_id: String,
            poll_interval_ms: Option<serde_json::Number>,
        }
        // This spares every other result from being parsed once more.
        if self.server.has_handshake || !result.get().contains("\"taskId\"") {
            return None;
        }
        let created: Created = serde_json::from_str(result.get()).ok()?;
        (created.result_type == "task").then(|| RemoteTask {
            client: self.clone(),
            id: created.task_id,
            poll_interval: poll_interval(created.poll_interval_ms),
            has_ended: false,
        })
    }

    /// Sends `call` as a task of 2025-11-25, and then `wait`, which must be a `tasks/result`. The caller makes
    /// both, so that it knows the ids with which events will come. Dropping the future cancels the task.
    pub async fn request_as_task(self: &Arc<Self>, call: Outgoing, wait: Outgoing) -> Outcome {
        let created = self.request(call.with("task", &json!({}))).await?;
        let parsed: Value = serde_json::from_str(created.get()).unwrap_or_default();
        let Some(id) = parsed["task"]["taskId"].as_str() else {
            // The server has answered at once.
            return Ok(created);
        };
        let mut task = RemoteTask {
            client: self.clone(),
            id: id.to_owned(),
            poll_interval: USUAL_POLL_INTERVAL,
            has_ended: false,
        };
        let outcome = self.request(wait.with("taskId", id)).await;
        task.has_ended = true;
        outcome
    }
}

impl RemoteTask {
    /// Polls until the task ends, and returns what its call would have. Its progress and its questions go
    /// to the client's handler, as those of the request `origin`.
    pub async fn follow(mut self, origin: Option<u64>) -> Outcome {
        let mut answered = HashSet::new();
        for polls in 1u32.. {
            tokio::time::sleep(self.poll_interval).await;
            let json = self.request(|| self.outgoing("tasks/get")).await?;
            let state: TaskState =
                serde_json::from_str(json.get()).map_err(|_| RequestError::Malformed)?;
            self.poll_interval = poll_interval(state.poll_interval_ms.clone());
            if let Some(outcome) = outcome_of(&state) {
                self.has_ended = true;
                return outcome;
            }
            self.report(origin, &json, state.status_message, polls);
            for (key, request) in state.input_requests.into_iter().flatten() {
                if answered.insert(key.clone()) {
                    self.answer(origin, key, request).await?;
                    self.poll_interval = POLL_INTERVALS.0;
                }
            }
        }
        Err(RequestError::Lost("the task did not end".to_owned()))
    }

    /// Only zmcp gives a task's progress in numbers. For another server, the polls are counted.
    fn report(&self, origin: Option<u64>, json: &RawValue, message: Option<String>, polls: u32) {
        let state: Value = serde_json::from_str(json.get()).unwrap_or_default();
        let Progress {
            progress,
            total,
            message,
        } = Progress::deserialize(&state["_meta"][OWN_META]).unwrap_or(Progress {
            progress: polls.into(),
            total: None,
            message,
        });
        let event = Event::Report(wire::Event::Progress {
            progress,
            total,
            message,
        });
        self.client.peer.handler.on_event(origin, event);
    }

    async fn answer(
        &self,
        origin: Option<u64>,
        key: String,
        request: InputRequest,
    ) -> Result<(), RequestError> {
        let (answer, answered) = oneshot::channel();
        (self.client.peer.handler).on_event(origin, Event::Question(Question { request, answer }));
        let unanswered =
            |_| RpcError::new(RpcError::INTERNAL, "The task's question was not answered");
        let response = answered
            .await
            .map_err(unanswered)
            .flatten()
            .map_err(RequestError::Rpc)?;
        let responses = Map::from_iter([(key, response)]);
        let update = || {
            self.outgoing("tasks/update")
                .with("inputResponses", &responses)
        };
        self.request(update).await.map(drop)
    }

    /// A task outlives a broken connection or a busy server, and each request about it is safe to repeat.
    async fn request(&self, request: impl Fn() -> Outgoing) -> Outcome {
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let error = match self.client.request(request()).await {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            let may_pass = match &error {
                RequestError::Rpc(error) => error.code == RpcError::INTERNAL,
                RequestError::TooLarge
                | RequestError::Malformed
                | RequestError::SignInNeeded(_) => false,
                _ => !self.client.is_closed(),
            };
            match (delays.next().filter(|_| may_pass), error) {
                (Some(seconds), _) => tokio::time::sleep(Duration::from_secs(seconds)).await,
                // It is this request that was not sent. The call may well have run.
                (None, RequestError::NotSent(reason)) => return Err(RequestError::Lost(reason)),
                (None, error) => return Err(error),
            }
        }
    }

    fn outgoing(&self, method: &'static str) -> Outgoing {
        self.client.outgoing(method).with("taskId", &self.id)
    }
}

impl Drop for RemoteTask {
    fn drop(&mut self) {
        if !self.has_ended && tokio::runtime::Handle::try_current().is_ok() {
            let (client, cancel) = (self.client.clone(), self.outgoing("tasks/cancel"));
            let pending = client.cancellations.token();
            self.client.peer.spawn(async move {
                let _pending = pending;
                let _ =
                    tokio::time::timeout(client.options.timeout.time, client.request(cancel)).await;
            });
        }
    }
}

/// Returns `None` while the task goes on.
fn outcome_of(state: &TaskState) -> Option<Outcome> {
    let error = |usual: &str| {
        let given = state
            .error
            .and_then(|error| serde_json::from_str(error.get()).ok())
            .map(RpcError::read);
        let message = state.status_message.as_deref().unwrap_or(usual);
        RequestError::Rpc(given.unwrap_or_else(|| RpcError::new(RpcError::INTERNAL, message)))
    };
    match state.status {
        Status::Working | Status::InputRequired => None,
        Status::Completed => Some(
            state
                .result
                .map(ToOwned::to_owned)
                .ok_or(RequestError::Malformed),
        ),
        Status::Failed => Some(Err(error("The task failed"))),
        Status::Cancelled => Some(Err(error("The task was cancelled"))),
    }
}

fn poll_interval(milliseconds: Option<serde_json::Number>) -> Duration {
    let asked = milliseconds.and_then(|number| number.as_f64());
    let asked = asked.map_or(USUAL_POLL_INTERVAL, |number| {
        Duration::from_millis(number as u64)
    });
    asked.clamp(POLL_INTERVALS.0, POLL_INTERVALS.1)
}
