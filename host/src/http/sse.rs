//! `/sse`: the HTTP+SSE transport of 2024-11-05. A client holds one stream open for all that the
//! server sends, and posts its own messages to the address that the stream's first event gives.

use std::{collections::HashMap, sync::Arc};

use axum::{
    body::Body,
    extract::{NestedPath, RawQuery, State, rejection::NestedPathRejection},
    http::{HeaderMap, StatusCode},
    response::{Response, sse::Event},
};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    Http,
    bearer::Bearer,
    body,
    respond::{self, Refusal},
};
use crate::{
    protocol::{Caller, Code, Incoming, Message, RpcError},
    server::{Outbox, Session, random_token},
};

pub const MESSAGE_PATH: &str = "/messages";

/// The open streams, by their ids. `limits.open_streams` bounds them.
#[derive(Default)]
pub struct Channels(Mutex<HashMap<String, Channel>>);

/// With the caller who opened it.
type Channel = (Arc<Session>, Outbox, Caller);

/// A session lasts as long as its stream.
struct OpenChannel {
    http: Arc<Http>,
    id: String,
    session: Arc<Session>,
    _stream: OwnedSemaphorePermit,
}

pub async fn open(
    State(http): State<Arc<Http>>,
    bearer: Bearer,
    nested: Result<NestedPath, NestedPathRejection>,
) -> Result<Response, Refusal> {
    let (id, session, (outbox, drain)) = (random_token(), Session::new(), Outbox::new());
    let channel = Arc::new(OpenChannel {
        _stream: http.server.open_stream()?,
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
        // The stream goes on until the calls in flight have let go of its outbox.
        listening.http.channels.0.lock().remove(&listening.id);
        None
    };
    let prefix = nested
        .as_ref()
        .map_or("", |path| path.as_str().trim_end_matches('/'));
    let endpoint = Event::default()
        .event("endpoint")
        .data(format!("{prefix}{MESSAGE_PATH}?sessionId={id}"));
    let messages = respond::messages(drain, notifying.boxed()).map(move |json| {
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
    let incoming = body::read(&http.server, &headers, body).await?;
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
    // Calls wait for their client to read, so one client must not be able to hold them all.
    let is_behind = !outbox.has_room()
        || session.requests_in_flight() >= limits.calls_in_flight.get().div_ceil(2);
    let admission = match incoming.count_requests() {
        1.. if is_behind => Err(RpcError::new(
            Code::Busy,
            "This client is not reading its event stream, or has half of `limits.calls_in_flight` in flight.",
        )),
        _ => server.try_admit(&incoming),
    };
    let admission =
        admission.map_err(|error| Refusal::from(error).of(&incoming, caller, server))?;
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
