//! Tracks one worker's unanswered calls, which determine when it can be killed.

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use zmcp_pipeline::Observer;
use zmcp_plugin_api::wire::Event;
use zmcp_protocol::CallError;

/// A reply's JSON. An error's message is a phrase to follow the plugin's name, such as "crashed".
pub type RawReply = Result<Vec<u8>, CallError>;

pub struct Calls {
    table: Mutex<Table>,
    /// Cancelled once the worker is to be killed.
    pub over: CancellationToken,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    waiting: HashMap<u64, Waiting>,
    /// Cancelled calls that are still within their grace period.
    stopping: HashSet<u64>,
    is_retired: bool,
}

struct Waiting {
    answer: oneshot::Sender<RawReply>,
    observer: Option<Observer>,
    /// False for a request for the spec.
    is_call: bool,
}

impl Calls {
    pub fn new(over: CancellationToken) -> Self {
        Self {
            table: Mutex::default(),
            over,
        }
    }

    /// Registers a call. Returns `None` if the worker accepts no more calls.
    pub fn add(
        &self,
        is_call: bool,
        observer: Option<Observer>,
    ) -> Option<(u64, oneshot::Receiver<RawReply>)> {
        let mut table = self.table.lock();
        if table.is_retired {
            return None;
        }
        table.last_id += 1;
        let (call_id, (answer, receiver)) = (table.last_id, oneshot::channel());
        table.waiting.insert(
            call_id,
            Waiting {
                answer,
                observer,
                is_call,
            },
        );
        Some((call_id, receiver))
    }

    pub fn answer(&self, call_id: u64, answer: RawReply) {
        self.change(|table| match table.waiting.remove(&call_id) {
            Some(waiting) => _ = waiting.answer.send(answer),
            None => _ = table.stopping.remove(&call_id),
        });
    }

    /// Returns the id of the call that is running, unless there are several.
    pub fn only_call(&self) -> Option<u64> {
        let table = self.table.lock();
        let mut calls = table.waiting.iter().filter(|(_, waiting)| waiting.is_call);
        let (call_id, _) = calls.next()?;
        (calls.next().is_none() && table.stopping.is_empty()).then_some(*call_id)
    }

    /// Runs the observer under the lock, so that no event is delivered after a call is abandoned.
    pub fn observe(&self, call_id: u64, event: Event) {
        if let Some(Waiting {
            observer: Some(observer),
            ..
        }) = self.table.lock().waiting.get(&call_id)
        {
            observer(event);
        }
    }

    /// Returns whether the call was still running.
    pub fn abandon(&self, call_id: u64) -> bool {
        self.change(|table| {
            table.waiting.remove(&call_id).is_some() && table.stopping.insert(call_id)
        })
    }

    /// Retires the worker if the abandoned call is still running, and returns whether it was.
    pub fn give_up_on(&self, call_id: u64) -> bool {
        self.change(|table| {
            let is_stuck = table.stopping.remove(&call_id);
            table.is_retired |= is_stuck;
            is_stuck
        })
    }

    /// The worker takes no more calls, and is killed once it has finished those that it has.
    pub fn retire(&self) {
        self.change(|table| table.is_retired = true);
    }

    pub fn fail_all(&self, failure: &CallError) {
        self.change(|table| {
            table.is_retired = true;
            table.stopping.clear();
            table
                .waiting
                .drain()
                .for_each(|(_, waiting)| _ = waiting.answer.send(Err(failure.clone())));
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.table.lock();
        let result = change(&mut table);
        if table.is_retired && table.waiting.is_empty() && table.stopping.is_empty() {
            self.over.cancel();
        }
        result
    }
}
