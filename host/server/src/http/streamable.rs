//! `/mcp`: Streamable HTTP, stateless in 2026-07-28 and with sessions before it.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, StreamExt, stream};
use zmcp_pipeline::Caller;
use zmcp_protocol::{CallError, Incoming, Message, Revision};

use super::{
    Http,
    bearer::Bearer,
    body,
    headers::{self, REVISION, SESSION},
    respond::{self, Accepts, Refusal},
    sessions::{self, Resumed},
};
use crate::{outbox::Outbox, session::Session};

/// How a message is to be served.
enum Route {
    Stateless,
    Handshake,
    InSession(Arc<Session>),
}

pub async fn post(
    State(http): State<Arc<Http>>,
    bearer: Bearer,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let (server, caller, accepts) = (&http.server, &bearer.caller, Accepts::of(&headers));
    let (incoming, reserved) = body::read(server, caller, &headers, body).await?;
    let admitted = choose_route(&http, caller, &headers, &incoming)
        .and_then(|route| Ok((route, server.try_admit(&incoming, caller, reserved)?)));
    let (route, admission) = match admitted {
        Ok(admitted) => admitted,
        Err(refusal) => return Err(refusal.of(&incoming, caller, server).await),
    };
    let session = match &route {
        Route::InSession(session) => session.clone(),
        Route::Stateless | Route::Handshake => Session::new(),
    };
    let is_request = incoming.requests().next().is_some();
    let (outbox, drain) = accepts.outbox(server, caller);
    let id = incoming.id();
    let answer = server.accept(&session, caller, incoming, &outbox, admission);
    let mut answer = bearer.guard(&http, id, answer);
    drop(outbox);
    if let Route::InSession(_) = route {
        // In these revisions a lost connection does not cancel the request, so run it in a task.
        answer = tokio::spawn(answer)
            .map(|joined| joined.ok().flatten())
            .boxed();
    }
    let mut response = respond::answer(
        server,
        answer,
        drain,
        accepts,
        matches!(route, Route::Stateless),
    )
    .await;
    // A cancelled request has no reply, but MCP requires JSON or a stream, so send an empty stream.
    if is_request && response.status() == StatusCode::ACCEPTED && accepts != Accepts::Json {
        response = respond::events(server, stream::empty());
    }
    if let (Route::Handshake, Some(handshake)) = (route, session.handshake()) {
        let id = sessions::issue(server, caller, handshake);
        response
            .headers_mut()
            .insert(SESSION, HeaderValue::try_from(id).expect("an id is base64"));
    }
    Ok(bearer.complete_challenge(response))
}

/// Opens the stream on which a session receives its notifications.
pub async fn get(
    State(http): State<Arc<Http>>,
    bearer: Bearer,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let Some(resumed) = resume(&http, &bearer.caller, &headers)? else {
        return Ok(only_post());
    };
    Accepts::of(&headers).require_stream()?;
    let (server, stream) = (
        http.server.clone(),
        http.server.open_stream(&bearer.caller)?,
    );
    let (replaced, (outbox, drain)) = (
        http.sessions.take_over_stream(&resumed),
        Outbox::new(&server.pipeline.buffers, bearer.caller.holder()),
    );
    let revoked = bearer.revoked(&http);
    let notifying = async move {
        let _stream = stream;
        tokio::select! {
            () = server.notify(&resumed.session, outbox) => {}
            () = replaced.cancelled() => {}
            () = revoked => {}
        }
        None
    };
    Ok(respond::events(
        &http.server,
        respond::messages(drain, notifying.boxed()).flat_map(respond::message),
    ))
}

pub async fn delete(
    State(http): State<Arc<Http>>,
    bearer: Bearer,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let Some(resumed) = resume(&http, &bearer.caller, &headers)? else {
        return Ok(only_post());
    };
    http.sessions.delete(&http.server, resumed);
    Ok(StatusCode::NO_CONTENT.into_response())
}

fn choose_route(
    http: &Http,
    caller: &Caller,
    headers: &HeaderMap,
    incoming: &Incoming,
) -> Result<Route, Refusal> {
    if let Incoming::Single(Message::Request(request)) = incoming {
        let meta = request.meta.as_ref().map_err(CallError::clone)?;
        let is_older = |date: &str| Revision::parse(date).is_some_and(Revision::has_handshake);
        match meta.revision.as_deref() {
            revision if request.method == "initialize" && revision.is_none_or(is_older) => {
                return Ok(Route::Handshake);
            }
            Some(revision)
                if !(is_older(revision)
                    && headers.contains_key(SESSION)
                    && headers::single(headers, REVISION)?.is_none_or(is_older)) =>
            {
                headers::check(headers, request, revision, &http.server.catalog())?;
                if request.method == "subscriptions/listen" {
                    Accepts::of(headers).require_stream()?;
                }
                return Ok(Route::Stateless);
            }
            _ => {}
        }
    }
    if let Some(resumed) = resume(http, caller, headers)? {
        return Ok(Route::InSession(resumed.session));
    }
    match (incoming, stated_revision(headers)?) {
        // These are rejected or ignored on any route.
        (Incoming::Single(Message::Invalid(_)) | Incoming::Batch(_), _)
        | (Incoming::Single(Message::Notification(_)), Some(Revision::LATEST)) => {
            Ok(Route::Stateless)
        }
        (Incoming::Single(Message::Request(_)), Some(Revision::LATEST)) => {
            Err(CallError::missing_meta("protocolVersion").into())
        }
        (Incoming::Single(Message::Request(_)), None) => {
            let error = CallError::missing_meta("protocolVersion");
            Err(CallError {
                message: error.message + " and send its Mcp-Session-Id",
                ..error
            }
            .into())
        }
        _ => Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "The Mcp-Session-Id header is missing; begin with `initialize`",
        )),
    }
}

/// Resumes the request's session. Returns `None` if it names none, or its revision has no sessions.
fn resume(http: &Http, caller: &Caller, headers: &HeaderMap) -> Result<Option<Resumed>, Refusal> {
    let has_sessions = stated_revision(headers)?.is_none_or(Revision::has_handshake);
    let id = headers
        .get(SESSION)
        .filter(|_| has_sessions)
        .map(|id| id.to_str().unwrap_or_default());
    id.map(|id| http.sessions.resume(&http.server, caller, id))
        .transpose()
}

fn stated_revision(headers: &HeaderMap) -> Result<Option<Revision>, CallError> {
    let date = headers::single(headers, REVISION)?;
    date.map(|date| Revision::parse(date).ok_or_else(|| CallError::unsupported_revision(date)))
        .transpose()
}

fn only_post() -> Response {
    let message = "Without a session, /mcp takes only POST. An HTTP+SSE client connects to /sse";
    (
        [(header::ALLOW, "POST")],
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message),
    )
        .into_response()
}
