//! JSON-RPC batches, which only 2025-03-26 has.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use zmcp_pipeline::{Caller, Reply};
use zmcp_protocol::{CallError, ErrorKind, Message, Rejection, Revision};

use crate::{Server, outbox::Answer, session::Session};

pub fn accept(
    server: &Server,
    session: &Arc<Session>,
    caller: &Caller,
    messages: Vec<Message>,
    mut accept_one: impl FnMut(Message) -> Answer,
) -> Answer {
    let invalid = |id, reason| {
        Message::Invalid(Rejection {
            id,
            error: CallError::invalid_request(format!("Invalid request: {reason}")),
        })
    };
    if !session.revision().is_some_and(Revision::has_batches) {
        return accept_one(invalid(
            None,
            "only MCP 2025-03-26 has batches; send one message at a time",
        ));
    }
    let accept = |message| {
        let (id, message) = match message {
            Message::Request(request) if request.method == "initialize" => (
                None,
                invalid(Some(request.id), "`initialize` cannot be in a batch"),
            ),
            Message::Request(request) => (Some(request.id.clone()), Message::Request(request)),
            other => (None, other),
        };
        accept_one(message).map(|reply| (id, reply))
    };
    let mut answers: FuturesUnordered<_> = messages.into_iter().map(accept).collect();
    let (session, holder) = (session.clone(), caller.holder());
    let (buffers, max_size) = (server.pipeline.buffers.clone(), server.limits.message_size);
    async move {
        let (mut json, mut memory) = (String::new(), Vec::new());
        while let Some((id, reply)) = answers.next().await {
            let Some(mut reply) = reply else { continue };
            // Charge the replies so far to the request budget. If they used the reply budget, the
            // rest of the batch could wait for it forever.
            let size = reply.json.text.len();
            let room = match json.len() + size + 2 <= max_size.bytes() {
                true => (buffers.try_reserve_request(&holder, size))
                    .ok_or_else(|| ErrorKind::Busy.failed(buffers.exhausted())),
                false => Err(CallError::too_large(max_size)),
            };
            match room {
                Ok(room) => memory.push(room),
                Err(error) if id.is_some() => reply = session.refuse(&Rejection { id, error }),
                Err(_) => {}
            }
            json.push(if json.is_empty() { '[' } else { ',' });
            json.push_str(&reply.json.text);
        }
        (!json.is_empty()).then(|| Reply {
            json: buffers.hold(&holder, json + "]"),
            error: None,
        })
    }
    .boxed()
}
