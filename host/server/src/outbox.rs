//! The queue of messages on their way to one client.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, mpsc};
use zmcp_common::limits::{Buffered, Buffers, Holder};
use zmcp_pipeline::Reply;

/// With this many bytes queued, the client is behind, and no more work is started for it.
const CAPACITY: usize = 4 << 20;

/// The reply to a message, or `None` if it gets none. Dropping the future cancels the work.
pub type Answer = BoxFuture<'static, Option<Reply>>;

/// The sending end. The channel is unbounded, so that a reply always fits. Backpressure comes from
/// waiting for [`Outbox::room`] before accepting more work.
#[derive(Clone)]
pub struct Outbox {
    takes_reports: bool,
    messages: mpsc::UnboundedSender<Buffered>,
    backlog: Arc<Backlog>,
}

/// The receiving end, which the transport reads.
pub struct OutboxReceiver {
    messages: mpsc::UnboundedReceiver<Buffered>,
    backlog: Arc<Backlog>,
}

struct Backlog {
    buffers: Arc<Buffers>,
    holder: Holder,
    bytes: AtomicUsize,
    has_shrunk: Notify,
}

impl Outbox {
    pub fn new(buffers: &Arc<Buffers>, holder: Holder) -> (Self, OutboxReceiver) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::new(Backlog {
            buffers: buffers.clone(),
            holder,
            bytes: AtomicUsize::new(0),
            has_shrunk: Notify::new(),
        });
        (
            Self {
                takes_reports: true,
                messages: sender,
                backlog: backlog.clone(),
            },
            OutboxReceiver {
                messages: receiver,
                backlog,
            },
        )
    }

    /// Queues a message. Does nothing if the client has disconnected.
    pub fn push(&self, message: String) {
        self.push_buffered(self.backlog.buffers.hold(&self.backlog.holder, message));
    }

    pub fn push_buffered(&self, message: Buffered) {
        self.backlog.bytes.fetch_add(message.text.len(), SeqCst);
        let _ = self.messages.send(message);
    }

    /// Runs `answer` in the background, and pushes its reply.
    pub fn push_when_ready(&self, answer: Answer) {
        let outbox = self.clone();
        tokio::spawn(async move {
            if let Some(reply) = answer.await {
                outbox.push_buffered(reply.json);
            }
        });
    }

    /// Disables progress and log messages, for a client that wants only the reply.
    pub fn without_reports(self) -> Self {
        Self {
            takes_reports: false,
            ..self
        }
    }

    /// Queues an optional message, or drops it if the client is behind.
    pub fn offer(&self, report: String) {
        if self.takes_reports
            && self.has_room()
            && let Some(report) = self.backlog.buffers.try_hold(&self.backlog.holder, report)
        {
            self.push_buffered(report);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.messages.is_closed()
    }

    pub async fn closed(&self) {
        self.messages.closed().await;
    }

    /// Returns the number of bytes still queued for the client.
    pub fn backlog(&self) -> usize {
        self.backlog.bytes.load(SeqCst)
    }

    pub fn has_room(&self) -> bool {
        self.backlog() < CAPACITY || self.is_closed()
    }

    pub async fn room(&self) {
        while !self.has_room() {
            let has_shrunk = self.backlog.has_shrunk.notified();
            if !self.has_room() {
                has_shrunk.await;
            }
        }
    }
}

impl OutboxReceiver {
    /// `None` once every [`Outbox`] is gone and the queue is empty.
    pub async fn next(&mut self) -> Option<Buffered> {
        let message = self.messages.recv().await?;
        if self.backlog.bytes.fetch_sub(message.text.len(), SeqCst) >= CAPACITY {
            self.backlog.has_shrunk.notify_waiters();
        }
        Some(message)
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }
}

impl Drop for OutboxReceiver {
    fn drop(&mut self) {
        self.messages.close();
        self.backlog.has_shrunk.notify_waiters();
    }
}
