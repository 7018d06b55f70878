//! The requests that have been read, and wait for room under the limits.
//!
//! Reading goes on behind them, because the cancellation that would make room comes on the same pipe.

use std::collections::{HashMap, VecDeque};

use zmcp_common::units::Size;
use zmcp_protocol::{Incoming, Message, RequestId};

#[derive(Default)]
pub struct Waiting {
    /// With this many bytes waiting, no more is read until a request has started.
    capacity: usize,
    /// In the order of arrival, each with its size. The front is never a cancelled request.
    queue: VecDeque<(Incoming, usize)>,
    bytes: usize,
    /// How many messages have left the queue, which is also the sequence number of its front.
    dequeued: usize,
    /// Maps each cancelled id to the sequence number of the first message that arrived after the
    /// cancellation. Only earlier requests are cancelled. Requests are checked as they reach the
    /// front, so that a cancellation need not search the queue.
    cancelled: HashMap<RequestId, usize>,
    cancelled_bytes: usize,
}

impl Waiting {
    pub fn new(buffered_size: Size) -> Self {
        Self {
            capacity: buffered_size.bytes() / 8,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.bytes + self.cancelled_bytes < self.capacity
    }

    pub fn push(&mut self, incoming: Incoming, length: usize) {
        let size = length.max(incoming.memory()) + size_of_val(incoming.messages());
        self.bytes += size;
        self.queue.push_back((incoming, size));
    }

    pub fn first(&self) -> Option<&Incoming> {
        self.queue.front().map(|(incoming, _)| incoming)
    }

    pub fn pop(&mut self) -> Option<Incoming> {
        let first = self.remove_first();
        self.skip_cancelled();
        first
    }

    /// A request that is cancelled here never starts.
    pub fn cancel(&mut self, id: RequestId) {
        self.cancelled_bytes += size_of::<(RequestId, usize)>();
        if let RequestId::Text(text) = &id {
            self.cancelled_bytes += text.len();
        }
        self.cancelled.insert(id, self.dequeued + self.queue.len());
        self.skip_cancelled();
    }

    fn skip_cancelled(&mut self) {
        while !self.cancelled.is_empty() {
            let is_cancelled = |message: &Message| {
                matches!(message, Message::Request(request)
                    if self.cancelled.get(&request.id).is_some_and(|&end| self.dequeued < end))
            };
            match self.queue.front_mut() {
                Some((Incoming::Single(message), _)) if is_cancelled(message) => {
                    _ = self.remove_first()
                }
                Some((Incoming::Single(_), _)) => return,
                Some((Incoming::Batch(messages), _)) => {
                    return messages.retain(|message| !is_cancelled(message));
                }
                None => (self.cancelled, self.cancelled_bytes) = Default::default(),
            }
        }
    }

    fn remove_first(&mut self) -> Option<Incoming> {
        let (incoming, size) = self.queue.pop_front()?;
        self.bytes -= size;
        self.dequeued += 1;
        Some(incoming)
    }
}
