//! The requests that have been read, and wait for room under `limits.calls_in_flight`.
//!
//! Reading goes on behind them, because the cancellation that would make room comes on the same pipe.

use std::collections::VecDeque;

use crate::protocol::{Incoming, Message, RequestId};

/// Past this many bytes, no more is read until one of them has started.
const CAPACITY: usize = 32 << 20;

#[derive(Default)]
pub struct Waiting {
    /// In the order of arrival, each with its size.
    queue: VecDeque<(Incoming, usize)>,
    bytes: usize,
}

impl Waiting {
    pub fn has_room(&self) -> bool {
        self.bytes < CAPACITY
    }

    pub fn push(&mut self, incoming: Incoming, length: usize) {
        let size = length + size_of_val(incoming.messages());
        self.bytes += size;
        self.queue.push_back((incoming, size));
    }

    pub fn first(&self) -> Option<&Incoming> {
        self.queue.front().map(|(incoming, _)| incoming)
    }

    pub fn pop(&mut self) -> Option<Incoming> {
        let (incoming, size) = self.queue.pop_front()?;
        self.bytes -= size;
        Some(incoming)
    }

    /// A request that is cancelled here never starts.
    pub fn cancel(&mut self, id: &RequestId) {
        let is_other =
            |message: &Message| !matches!(message, Message::Request(request) if request.id == *id);
        self.queue.retain_mut(|(incoming, size)| {
            let is_kept = match incoming {
                Incoming::Single(message) => is_other(message),
                Incoming::Batch(messages) => {
                    messages.retain(is_other);
                    true
                }
            };
            if !is_kept {
                self.bytes -= *size;
            }
            is_kept
        });
    }
}
