//! A tool call that may become a task, and `tasks/get`, `tasks/update` and `tasks/cancel`.
//!
//! A task is the same call through the same pipeline. Its request is only answered early, and its future
//! goes on alone.

use std::{future::poll_fn, panic::AssertUnwindSafe, sync::Arc, task::Poll};

use futures_util::{FutureExt, future::maybe_done};
use serde::Deserialize;
use serde_json::{Map, Value, value::to_raw_value};
use zmcp_config::AuthConfig;
use zmcp_pipeline::{Caller, Client, Reply};
use zmcp_protocol::{
    CallError, ErrorKind, Members, Method,
    outgoing::ResultKind,
    tasks::{EXTENSION, OWN_META, missing_extension},
};

use crate::{
    exchange::Exchange,
    tasks::{Ending, Task},
};

/// What `tasks/get` adds to a result, in bytes, with the longest id that a request may have.
const ROOM_FOR_STATE: usize = 4096;

/// Returns the call's own reply, or else its task as soon as it has one.
pub async fn call_tool(mut exchange: Exchange) -> Reply {
    let slot = exchange.allow_task();
    let exchange = Arc::new(exchange);
    let own = exchange.clone();
    let mut calling = Box::pin(maybe_done(async move { own.call_tool().await }));
    // Only the call itself fills the slot, so that needs no waker.
    poll_fn(|context| match calling.poll_unpin(context) {
        Poll::Pending if slot.task.get().is_none() => Poll::Pending,
        _ => Poll::Ready(()),
    })
    .await;
    let calling = async move {
        calling.as_mut().await;
        calling.as_mut().take_output().expect("the call has ended")
    };
    let Some(task) = slot.task.get() else {
        return calling.await;
    };
    let created = exchange
        .call
        .reply(&task.snapshot().as_created(), ResultKind::Task);
    let created = created.unwrap_or_else(|error| exchange.call.fail(error));
    tokio::spawn(run(task.clone(), calling, exchange));
    created
}

async fn run(task: Arc<Task>, calling: impl Future<Output = Reply>, exchange: Arc<Exchange>) {
    let (call, tasks) = (&exchange.call, &exchange.server.tasks);
    let mut auth = exchange.server.auth.subscribe();
    let is_static = has_static_token(&task, &call.catalog.config.auth);
    let revoked = auth
        .wait_for(|auth| is_revoked(&task, is_static, auth))
        .map(drop);
    let reply = tokio::select! {
        biased;
        () = task.cancelled.cancelled() => None,
        () = revoked => None,
        reply = AssertUnwindSafe(calling).catch_unwind() => {
            Some(reply.unwrap_or_else(|_| call.fail(CallError::panicked())))
        }
    };
    let max_size = exchange.server.limits.message_size;
    let fitting =
        reply.map(
            |reply| match reply.json.text.len() + ROOM_FOR_STATE <= max_size.bytes() {
                true => reply,
                false => call.fail(CallError::too_large(max_size)),
            },
        );
    let response = fitting.map(|mut reply| std::mem::take(&mut reply.json.text));
    let memory = tasks.reserve(&task.caller, response.as_ref().map_or(0, String::len));
    task.end(match memory {
        Ok(memory) => Ending {
            response,
            _memory: Some(memory),
        },
        Err(full) => {
            let dropped = ErrorKind::ResultDropped
                .failed(format!("The call ran, but its result was dropped. {full}"));
            Ending {
                response: Some(std::mem::take(&mut call.fail(dropped).json.text)),
                _memory: None,
            }
        }
    });
    tasks.expire_later(&task);
}

/// A task outlives the JWT that started it, since its caller gets a new one.
fn is_revoked(task: &Task, had_static_token: bool, auth: &AuthConfig) -> bool {
    match task.caller {
        Caller::Local(_) => false,
        Caller::Anonymous => auth.is_required(),
        Caller::Authenticated(_) if had_static_token => !has_static_token(task, auth),
        Caller::Authenticated(_) => auth.jwt.is_none(),
    }
}

fn has_static_token(task: &Task, auth: &AuthConfig) -> bool {
    let mut callers =
        (auth.static_tokens().iter()).map(|token| Caller::Authenticated(token.identity.clone()));
    callers.any(|caller| caller.owner() == task.caller.owner() && caller.has_scopes(&task.scopes))
}

pub async fn answer(exchange: &Exchange) -> Result<Reply, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        task_id: String,
        #[serde(default)]
        input_responses: Map<String, Value>,
    }
    let (call, tasks) = (&exchange.call, &exchange.server.tasks);
    call.check_caller()?;
    if !exchange.capabilities().has_extension(EXTENSION) {
        return Err(missing_extension());
    }
    let Params {
        task_id,
        input_responses,
    } = exchange.params.read()?;
    let task = tasks.get(&task_id, &call.caller)?;
    match exchange.method {
        Method::GetTask => return get(&task, exchange).await,
        Method::UpdateTask if !input_responses.keys().any(|key| task.is_asking(key)) => {}
        Method::UpdateTask => {
            let size = exchange
                .params
                .get("inputResponses")
                .map_or(0, |json| json.get().len());
            task.answer(input_responses, tasks.reserve(&call.caller, size)?);
        }
        _ => {
            task.end(Ending {
                response: None,
                _memory: None,
            });
            task.cancelled.cancel();
            // A client need not poll a task that it has cancelled.
            tasks.mark_as_delivered(&task);
        }
    }
    exchange.acknowledge()
}

async fn get(task: &Task, exchange: &Exchange) -> Result<Reply, CallError> {
    let (call, snapshot) = (&exchange.call, task.snapshot());
    let response = snapshot
        .ending
        .as_ref()
        .and_then(|ending| ending.response.as_ref());
    let buffers = &exchange.server.pipeline.buffers;
    let _room = buffers
        .reserve_reply(&call.caller.holder(), response.map_or(0, String::len))
        .await;
    let progress = to_raw_value(&snapshot.progress.clone().unwrap_or_default());
    let meta = Members::from_iter(progress.map(|progress| (OWN_META.to_owned(), progress)));
    let json = call.encode_with_meta(&snapshot.detailed(), ResultKind::Complete, Some(&meta))?;
    if snapshot.ending.is_some() {
        exchange.server.tasks.mark_as_delivered(task);
    }
    Ok(Reply {
        json: buffers.hold(&call.caller.holder(), json),
        error: None,
    })
}
