//! `/sse`: the HTTP+SSE transport of 2024-11-05. A client holds one stream open for all that the
//! server sends, and posts its own messages to the address that the stream's first event gives.

use std::{collections::HashMap, sync::Arc};

use axum::{
    body::Body,
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode, request::Parts},
    response::{Response, sse::Event},
};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use zmcp_common::limits::Lease;
use zmcp_pipeline::Caller;
use zmcp_protocol::{ErrorKind, Incoming, Message};

use super::{
    Http,
    bearer::Bearer,
    body,
    respond::{self, Refusal},
};
use crate::{outbox::Outbox, seal::random_token, session::Session};

pub const MESSAGE_PATH: &str = "/messages";

/// The open streams, by their ids. `limits.open_streams` bounds them.
#[derive(Default)]
pub struct Channels(Mutex<HashMap<String, Channel>>);

/// An open stream's session and outbox, and the caller who opened it.
type Channel = (Arc<Session>, Outbox, Caller);

/// Ends the session when its stream is dropped.
struct OpenChannel {
    http: Arc<Http>,
    id: String,
    session: Arc<Session>,
    _stream: Lease,
}

pub async fn open(
    State(http): State<Arc<Http>>,
    bearer: Bearer,
    request: Parts,
) -> Result<Response, Refusal> {
    let (id, session, (outbox, drain)) = (
        random_token(),
        Session::new(),
        Outbox::new(&http.server.pipeline.buffers, bearer.caller.holder()),
    );
    let channel = Arc::new(OpenChannel {
        _stream: http.server.open_stream(&bearer.caller)?,
        http: http.clone(),
        id: id.clone(),
        session: session.clone(),
    });
    http.channels
        .0
        .lock()
        .insert(id.clone(), (session, outbox.clone(), bearer.caller.clone()));
    let (listening, revoked) = (channel.clone(), bearer.revoked(&http));
    let notifying = async move {
        tokio::select! {
            () = listening.http.server.notify(&listening.session, outbox) => {}
            () = revoked => listening.session.end(),
        }
        // The stream stays open until the calls in flight have dropped their outbox handles.
        listening.http.channels.0.lock().remove(&listening.id);
        None
    };
    // The address is relative, because a proxy may serve zmcp under a path that it does not tell of.
    let base = if request.uri.path().ends_with('/') {
        ".."
    } else {
        "."
    };
    let endpoint = Event::default()
        .event("endpoint")
        .data(format!("{base}{MESSAGE_PATH}?sessionId={id}"));
    let messages = respond::messages(drain, notifying.boxed()).flat_map(move |json| {
        let _held_by_the_stream = &channel;
        respond::message(json)
    });
    Ok(respond::events(
        &http.server,
        stream::iter([endpoint]).chain(messages),
    ))
}

pub async fn post(
    State(http): State<Arc<Http>>,
    bearer: Bearer,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let caller = &bearer.caller;
    let (incoming, reserved) = body::read(&http.server, caller, &headers, body).await?;
    let mut parameters =
        url::form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
    let id = parameters
        .find(|(name, _)| name == "sessionId")
        .unwrap_or_default()
        .1;
    let channel = http.channels.0.lock().get(id.as_ref()).cloned();
    let unknown = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "The session is unknown or has ended; connect to /sse again",
        )
    };
    let (session, outbox, _) = channel
        .filter(|(.., opener)| opener.owner() == caller.owner())
        .ok_or_else(unknown)?;
    if let Incoming::Single(Message::Invalid(rejection)) = incoming {
        return Err(rejection.into());
    }
    let (server, limits) = (&http.server, http.server.limits);
    // Calls wait for their client to read, so one client must not be able to hold every call slot.
    let is_behind = !outbox.has_room()
        || session.requests_in_flight() >= limits.calls_in_flight.get().div_ceil(2);
    let admission = match incoming.requests().count() {
        1.. if is_behind => Err(ErrorKind::Busy.refused("This client is not reading its event stream, or has half of `limits.calls_in_flight` in flight.",
        )),
        _ => server.try_admit(&incoming, caller, reserved),
    };
    let admission = match admission {
        Ok(admission) => admission,
        Err(error) => return Err(Refusal::from(error).of(&incoming, caller, server).await),
    };
    let (id, backlog) = (incoming.id(), outbox.clone());
    let answer = server.accept(&session, caller, incoming, &outbox, admission);
    let answer = bearer.guard(&http, id, answer).inspect(move |_| {
        if backlog.backlog() > limits.unsent_size.bytes() {
            session.end();
        }
    });
    outbox.push_when_ready(answer.boxed());
    Ok(StatusCode::ACCEPTED)
}

impl Drop for OpenChannel {
    fn drop(&mut self) {
        self.http.channels.0.lock().remove(&self.id);
        self.session.end();
    }
}
