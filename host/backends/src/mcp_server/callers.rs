//! Works out whose call a server's question or log message belongs to.
//!
//! Over stdio, a server does not say. So such a message is passed on only if all the calls that could
//! have caused it are one caller's, and callers take turns with the calls that may ask something.

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, timeout_at},
};
use zmcp_client::{Question, RpcError};
use zmcp_common::limits::Holder;
use zmcp_pipeline::{Caller, Observer};
use zmcp_plugin_api::wire::Event;

/// After this long a call goes ahead without its turn, so that nobody can keep the others out.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How long a server may still be working on a call that was cancelled.
const AFTER_CANCEL: Duration = Duration::from_secs(60);
/// How long a server may still be logging about a call that it has answered.
const AFTER_ANSWER: Duration = Duration::from_secs(1);
/// The most tools, prompts and templates whose habits are remembered.
const MAX_SUBJECTS: usize = 10_000;

#[derive(Default)]
pub struct Callers {
    table: Mutex<Table>,
    /// Notified when a call ends, or starts to wait for its caller.
    changed: Notify,
}

#[derive(Default)]
struct Table {
    /// By request id.
    open: BTreeMap<u64, OpenCall>,
    cancelled: Recent,
    answered: Recent,
    /// Whether each subject has ever asked a question. One that has not yet been called may.
    has_asked: HashMap<String, bool>,
    last_used: Option<Instant>,
}

#[derive(Clone, PartialEq)]
enum Sender {
    Local,
    Authenticated(Holder),
    /// Nothing shows that two anonymous requests come from one person, so each counts by itself.
    Anonymous(u64),
}

struct OpenCall {
    sender: Sender,
    subject: String,
    second_id: Option<u64>,
    may_ask: bool,
    is_parked: bool,
    observer: Option<Observer>,
    /// Bounded by the client's limit on a server's open requests.
    questions: mpsc::UnboundedSender<Question>,
}

/// Who has had a call end lately, and until when that counts.
#[derive(Default)]
struct Recent {
    last: Option<(Sender, Instant)>,
    /// For all the senders before that one.
    earlier: Option<Instant>,
}

/// What a call says about itself.
pub struct NewCall<'a> {
    pub id: u64,
    /// For a task: the id of the request that waits for its result.
    pub second_id: Option<u64>,
    pub caller: &'a Caller,
    /// The tool, prompt or template that is called.
    pub subject: &'a str,
    /// Whether both the server and the caller's client are of a kind that deals in such questions.
    pub can_be_asked: bool,
    pub observer: Option<Observer>,
    pub deadline: Option<Instant>,
}

/// A call's place in the table.
pub struct Turn {
    callers: Arc<Callers>,
    id: u64,
    pub questions: mpsc::UnboundedReceiver<Question>,
    pub is_answered: bool,
}

impl Callers {
    pub async fn enter(self: &Arc<Self>, call: NewCall<'_>) -> Turn {
        let sender = match call.caller {
            Caller::Local(_) => Sender::Local,
            Caller::Authenticated(_) => Sender::Authenticated(call.caller.holder()),
            Caller::Anonymous => Sender::Anonymous(call.id),
        };
        let now = Instant::now();
        let end = now
            + call
                .deadline
                .map_or(LONGEST_WAIT, |end| LONGEST_WAIT.min((end - now) / 2));
        let (sink, questions) = mpsc::unbounded_channel();
        loop {
            let changed = pin!(self.changed.notified());
            {
                let mut table = self.table.lock();
                let may_ask =
                    call.can_be_asked && table.has_asked.get(call.subject) != Some(&false);
                let conflicts = |other: &OpenCall| {
                    other.sender != sender && (may_ask || other.may_ask && !other.is_parked)
                };
                if sender == Sender::Local
                    || !table.open.values().any(conflicts)
                    || Instant::now() >= end
                {
                    let open = OpenCall {
                        sender,
                        subject: call.subject.to_owned(),
                        second_id: call.second_id,
                        may_ask,
                        is_parked: false,
                        observer: call.observer,
                        questions: sink,
                    };
                    table.open.insert(call.id, open);
                    return Turn {
                        callers: self.clone(),
                        id: call.id,
                        questions,
                        is_answered: false,
                    };
                }
            }
            let _ = timeout_at(end, changed).await;
        }
    }

    pub fn has_calls(&self) -> bool {
        !self.table.lock().open.is_empty()
    }

    /// Returns the id of the call that is running, if there is just one.
    pub fn only_call(&self) -> Option<u64> {
        let open = &self.table.lock().open;
        open.keys().next().copied().filter(|_| open.len() == 1)
    }

    /// When a call last ended. `None` if there has been no call.
    pub fn last_used(&self) -> Option<Instant> {
        let table = self.table.lock();
        (!table.open.is_empty())
            .then(Instant::now)
            .or(table.last_used)
    }

    pub fn deliver_question(&self, origin: Option<u64>, question: Question) {
        let table = &mut *self.table.lock();
        if origin.is_none() && table.has_asked.len() < MAX_SUBJECTS {
            // Of several subjects, any may be the one.
            let subjects = table.open.values().map(|call| (call.subject.clone(), true));
            table.has_asked.extend(subjects);
        }
        match table.call_behind(origin, &[&table.cancelled]) {
            // This fails only if the call has just ended, and the question is then refused.
            Some(call) => _ = call.questions.send(question),
            None => question.reply(Err(RpcError::new(
                RpcError::INTERNAL,
                "The question was not asked, because zmcp cannot tell which caller it is for. Try the call again.",
            ))),
        }
    }

    pub fn deliver_report(&self, origin: Option<u64>, report: Event) {
        let table = self.table.lock();
        let call = table.call_behind(origin, &[&table.cancelled, &table.answered]);
        let observer = call.and_then(|call| call.observer.clone());
        drop(table);
        observer.inspect(|observe| observe(report));
    }
}

impl Table {
    /// Returns the call that a message belongs to, or else one of the same caller's.
    fn call_behind(&self, origin: Option<u64>, ended: &[&Recent]) -> Option<&OpenCall> {
        if let Some(id) = origin {
            return (self.open.get(&id))
                .or_else(|| self.open.values().find(|call| call.second_id == origin));
        }
        let rank = |call: &&OpenCall| (!call.is_parked, call.may_ask, call.observer.is_some());
        let best = self.open.values().max_by_key(rank)?;
        let is_alone = self.open.values().all(|call| call.sender == best.sender)
            && ended.iter().all(|recent| recent.is_only(&best.sender));
        is_alone.then_some(best)
    }
}

impl Recent {
    fn add(&mut self, sender: &Sender, until: Instant) {
        if let Some((other, until)) = self.last.replace((sender.clone(), until))
            && other != *sender
        {
            self.earlier = Some(until);
        }
    }

    fn is_only(&self, sender: &Sender) -> bool {
        let other = self.last.as_ref().filter(|(last, _)| last != sender);
        (other.map(|(_, until)| *until).or(self.earlier)).is_none_or(|until| until < Instant::now())
    }
}

impl Turn {
    /// Marks the call as waiting for its caller's answer.
    pub fn park(&self) {
        self.change(|call| (call.is_parked, call.observer) = (true, None));
        self.callers.changed.notify_waiters();
    }

    pub fn resume(&self, observer: Option<Observer>) {
        self.change(|call| (call.is_parked, call.observer) = (false, observer));
    }

    fn change(&self, change: impl FnOnce(&mut OpenCall)) {
        self.callers.table.lock().open.get_mut(&self.id).map(change);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (table, now) = (&mut *self.callers.table.lock(), Instant::now());
        table.last_used = Some(now);
        let Some(call) = table.open.remove(&self.id) else {
            return;
        };
        if !self.is_answered {
            table.cancelled.add(&call.sender, now + AFTER_CANCEL);
        } else {
            table.answered.add(&call.sender, now + AFTER_ANSWER);
            if call.may_ask && table.has_asked.len() < MAX_SUBJECTS {
                table.has_asked.entry(call.subject).or_insert(false);
            }
        }
        self.callers.changed.notify_waiters();
    }
}
