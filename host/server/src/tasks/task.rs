//! One task: how far its call has come, what it is asking, and how it ended.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use zmcp_common::{limits::Lease, text::excerpt};
use zmcp_pipeline::Caller;
use zmcp_plugin_api::wire::{Event, InputRequest};
use zmcp_protocol::tasks::{Progress, Status, TaskState};

const LONGEST_MESSAGE: usize = 500;
/// A client is asked to wait for a tenth of the task's age, within these bounds.
const POLL_INTERVALS: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));

pub struct Task {
    pub id: String,
    pub caller: Caller,
    /// Those of its tool. A caller's next token may have fewer than the one that started it.
    pub scopes: Vec<String>,
    pub cancelled: CancellationToken,
    created: (Instant, SystemTime),
    lifetime: Duration,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// The task's age at its last change.
    updated: Duration,
    progress: Option<Progress>,
    /// How often it has asked. That is a part of each question's key, since no key may be used twice.
    rounds: usize,
    unanswered: BTreeMap<String, InputRequest>,
    /// By the keys that the backend gave the questions.
    answers: Map<String, Value>,
    /// For the questions and the answers.
    memory: Vec<Lease>,
    ending: Option<Arc<Ending>>,
}

pub struct Ending {
    /// The call's JSON-RPC response. A cancelled call has none.
    pub response: Option<String>,
    pub _memory: Option<Lease>,
}

/// A task at one moment.
pub struct Snapshot {
    state: TaskState<'static>,
    pub progress: Option<Progress>,
    pub ending: Option<Arc<Ending>>,
}

impl Task {
    pub fn new(id: String, caller: Caller, scopes: Vec<String>, lifetime: Duration) -> Self {
        Self {
            id,
            caller,
            scopes,
            cancelled: CancellationToken::new(),
            created: (Instant::now(), SystemTime::now()),
            lifetime,
            state: watch::Sender::default(),
        }
    }

    /// The extension has no log messages, so only progress is kept.
    pub fn report(&self, event: Event) {
        if let Event::Progress {
            progress,
            total,
            message,
        } = event
        {
            let message = message.map(|message| excerpt(&message, LONGEST_MESSAGE).into_owned());
            self.change(|state| {
                state.progress = Some(Progress {
                    progress,
                    total,
                    message,
                })
            });
        }
    }

    /// Shows the questions to whoever polls, and returns once all of them are answered.
    pub async fn ask(
        &self,
        requests: BTreeMap<String, InputRequest>,
        memory: Lease,
    ) -> Map<String, Value> {
        self.change(|state| {
            state.rounds += 1;
            let keyed = requests
                .into_iter()
                .map(|(key, request)| (format!("{}:{key}", state.rounds), request));
            (state.unanswered, state.memory) = (keyed.collect(), vec![memory]);
        });
        let _ = self
            .state
            .subscribe()
            .wait_for(|state| state.unanswered.is_empty())
            .await;
        let mut answers = Map::new();
        self.change(|state| {
            answers = std::mem::take(&mut state.answers);
            state.memory.clear();
        });
        answers
    }

    pub fn is_asking(&self, key: &str) -> bool {
        self.state.borrow().unanswered.contains_key(key)
    }

    /// An answer to no open question is ignored.
    pub fn answer(&self, responses: Map<String, Value>, memory: Lease) {
        self.change(|state| {
            let earlier = state.answers.len();
            for (key, response) in responses {
                if let (Some(_), Some((_, own))) =
                    (state.unanswered.remove(&key), key.split_once(':'))
                {
                    state.answers.insert(own.to_owned(), response);
                }
            }
            if state.answers.len() > earlier {
                state.memory.push(memory);
            }
        });
    }

    /// Only the first ending counts.
    pub fn end(&self, ending: Ending) {
        self.change(|state| {
            *state = State {
                ending: Some(Arc::new(ending)),
                ..State::default()
            };
        });
    }

    pub fn lifetime(&self) -> Duration {
        self.lifetime
    }

    pub fn snapshot(&self) -> Snapshot {
        let (state, (started, created_at)) = (self.state.borrow(), self.created);
        let timestamp = |age| humantime::format_rfc3339_millis(created_at + age).to_string();
        let poll_interval = (started.elapsed() / 10).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1);
        let is_asking = !state.unanswered.is_empty();
        Snapshot {
            state: TaskState {
                task_id: self.id.clone(),
                status: if is_asking {
                    Status::InputRequired
                } else {
                    Status::Working
                },
                status_message: state.progress.as_ref().map(describe),
                created_at: timestamp(Duration::ZERO),
                last_updated_at: timestamp(state.updated),
                // Its lifetime begins when it ends.
                ttl_ms: (state.ending.as_ref())
                    .map(|_| (state.updated + self.lifetime).as_millis() as u64),
                poll_interval_ms: Some((poll_interval.as_millis() as u64).into()),
                input_requests: is_asking.then(|| state.unanswered.clone()),
                result: None,
                error: None,
            },
            progress: state.progress.clone(),
            ending: state.ending.clone(),
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.state.send_if_modified(|state| {
            let is_open = state.ending.is_none();
            if is_open {
                change(state);
                state.updated = self.created.0.elapsed();
            }
            is_open
        });
    }
}

impl Snapshot {
    /// The result that creates the task. Whatever has happened since then waits for the first poll.
    pub fn as_created(&self) -> TaskState<'static> {
        TaskState {
            status: Status::Working,
            input_requests: None,
            ..self.state.clone()
        }
    }

    pub fn detailed(&self) -> TaskState<'_> {
        #[derive(Default, Deserialize)]
        struct Response<'a> {
            #[serde(borrow)]
            result: Option<&'a RawValue>,
            #[serde(borrow)]
            error: Option<&'a RawValue>,
        }
        let Some(ending) = &self.ending else {
            return self.state.clone();
        };
        let response = ending.response.as_deref().map(serde_json::from_str);
        let Response { result, error } = response.and_then(Result::ok).unwrap_or_default();
        let reason = error.and_then(|error| serde_json::from_str::<Value>(error.get()).ok());
        TaskState {
            status: match (result, error) {
                (Some(_), _) => Status::Completed,
                (None, Some(_)) => Status::Failed,
                (None, None) => Status::Cancelled,
            },
            status_message: reason.and_then(|error| Some(error["message"].as_str()?.to_owned())),
            result,
            error,
            ..self.state.clone()
        }
    }
}

fn describe(
    Progress {
        progress,
        total,
        message,
    }: &Progress,
) -> String {
    let count = total.map_or_else(
        || progress.to_string(),
        |total| format!("{progress} of {total}"),
    );
    match (message, total) {
        (Some(message), Some(_)) => format!("{message} ({count})"),
        (Some(message), None) => message.clone(),
        (None, _) => count,
    }
}
