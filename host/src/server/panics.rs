//! Answers a request whose handling panics. Over stdio, a client would otherwise wait for good.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::{FutureExt, future::ready};

use super::Answer;
use crate::protocol::{Incoming, Message, Rejection, Reply, RequestId, Revision, RpcError};

/// Covers both `start` and the answer that it gives.
pub fn answer_anyway(id: RequestId, start: impl FnOnce() -> Answer) -> Answer {
    // An error with an id is the same in every revision.
    let failed = move || {
        Some(Reply::error(
            Some(&id),
            &RpcError::panicked(),
            Revision::LATEST,
        ))
    };
    match catch_unwind(AssertUnwindSafe(start)) {
        Ok(answer) => AssertUnwindSafe(answer)
            .catch_unwind()
            .map(move |answered| answered.unwrap_or_else(|_| failed()))
            .boxed(),
        Err(_) => ready(failed()).boxed(),
    }
}

pub fn parse_anyway(parse: impl FnOnce() -> Incoming) -> Incoming {
    catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(|_| {
        Incoming::Single(Message::Invalid(Rejection {
            id: None,
            error: RpcError::panicked(),
        }))
    })
}
