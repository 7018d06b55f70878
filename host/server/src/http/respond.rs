//! Turns an answer into an HTTP response: plain JSON, unless there is something to stream.

use std::{convert::Infallible, pin::Pin, sync::Arc};

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::{FutureExt, Stream, StreamExt, future::maybe_done, stream};
use tokio_util::task::AbortOnDropHandle;
use zmcp_common::{limits::Buffered, text::excerpt};
use zmcp_pipeline::{Caller, ClientName, Reply};
use zmcp_protocol::{CallError, ErrorKind, Incoming, Rejection, RequestId, Revision};

use super::headers::media_types;
use crate::{
    Server,
    outbox::{Answer, Outbox, OutboxReceiver},
};

/// What a client's `Accept` header allows.
#[derive(Clone, Copy, PartialEq)]
pub enum Accepts {
    Json,
    /// The client accepts only `*/*` or sent no header, so it gets a stream only if one is
    /// required.
    Anything,
    Both,
    Stream,
}

/// A request that is rejected before the server sees it.
pub struct Refusal {
    status: StatusCode,
    /// Boxed, to keep small each `Result` that may hold a refusal.
    id: Option<Box<RequestId>>,
    error: CallError,
    /// Known only once the body has been read.
    client_name: Option<Arc<str>>,
}

/// What the debug log says about a [`Refusal`], which its response carries.
#[derive(Clone)]
struct RefusalNote {
    reason: String,
    client_name: Option<Arc<str>>,
}

impl Accepts {
    pub fn of(headers: &HeaderMap) -> Self {
        let has = |wanted: &str| {
            media_types(headers, header::ACCEPT).any(|kind| kind.eq_ignore_ascii_case(wanted))
        };
        let has_wildcard = has("*/*") || !headers.contains_key(header::ACCEPT);
        match (has("text/event-stream"), has_wildcard) {
            (true, _) if has_wildcard || has("application/json") => Self::Both,
            (true, _) => Self::Stream,
            (false, true) => Self::Anything,
            (false, false) => Self::Json,
        }
    }

    pub fn require_stream(self) -> Result<(), Refusal> {
        let refusal = || {
            Refusal::new(
                StatusCode::NOT_ACCEPTABLE,
                "The answer is a stream, so Accept must allow text/event-stream",
            )
        };
        if self == Self::Json {
            Err(refusal())
        } else {
            Ok(())
        }
    }

    /// Creates a request's outbox. The receiver is `None` if the client does not accept a stream.
    pub fn outbox(self, server: &Server, caller: &Caller) -> (Outbox, Option<OutboxReceiver>) {
        let (outbox, drain) = Outbox::new(&server.pipeline.buffers, caller.holder());
        match self {
            Self::Json => (outbox.without_reports(), None),
            Self::Anything => (outbox.without_reports(), Some(drain)),
            Self::Both | Self::Stream => (outbox, Some(drain)),
        }
    }
}

/// Builds the response for `answer`. Dropping this future or the response drops `answer` too.
pub async fn answer(
    server: &Server,
    mut answer: Answer,
    drain: Option<OutboxReceiver>,
    accepts: Accepts,
    is_stateless: bool,
) -> Response {
    let Some(mut drain) = drain else {
        return plain(answer.await, is_stateless);
    };
    let first = tokio::select! {
        biased;
        Some(message) = drain.next() => {
            // Spawn the call so that its deadline still fires: a stream is not polled while its
            // client is not reading.
            answer = AbortOnDropHandle::new(tokio::spawn(answer)).map(|joined| joined.ok().flatten()).boxed();
            Some(message)
        }
        reply = &mut answer => {
            let is_fine = reply.as_ref().is_some_and(|reply| status_of(reply.error.as_ref(), is_stateless).is_success());
            if drain.is_empty() && !(accepts == Accepts::Stream && is_fine) {
                return plain(reply, is_stateless);
            }
            answer = std::future::ready(reply).boxed();
            None
        }
    };
    events(
        server,
        stream::iter(first)
            .chain(messages(drain, answer))
            .flat_map(message),
    )
}

/// Streams the messages pushed to the outbox while `work` runs, followed by its reply.
pub fn messages(drain: OutboxReceiver, work: Answer) -> impl Stream<Item = Buffered> {
    stream::unfold(Some((drain, maybe_done(work))), async |state| {
        let (mut drain, mut work) = state?;
        // The outbox closes only after `work` has dropped it, so the reply comes last.
        match tokio::select! { message = drain.next() => message, () = &mut work => drain.next().await }
        {
            Some(message) => Some((message, Some((drain, work)))),
            None => {
                (&mut work).await;
                Some((Pin::new(&mut work).take_output()??.json, None))
            }
        }
    })
}

/// Wraps a message as one SSE event. Its memory stays reserved until the connection has written it
/// and polls for the next.
pub fn message(mut json: Buffered) -> impl Stream<Item = Event> {
    let event = Event::default()
        .event("message")
        .data(std::mem::take(&mut json.text));
    stream::iter([event]).map(move |event| {
        let _counted = &json;
        event
    })
}

pub fn events(server: &Server, events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let keep_alive = KeepAlive::new().interval(server.catalog().config.server.keep_alive.0);
    // nginx would otherwise buffer the events.
    (
        [("x-accel-buffering", "no")],
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(keep_alive),
    )
        .into_response()
}

fn plain(reply: Option<Reply>, is_stateless: bool) -> Response {
    match reply {
        Some(Reply { json: body, error }) => with_error_header(
            json(status_of(error.as_ref(), is_stateless), body),
            error.as_ref(),
        ),
        None => StatusCode::ACCEPTED.into_response(),
    }
}

pub fn json(status: StatusCode, body: Buffered) -> Response {
    (
        status,
        [(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        )],
        // hyper drops the bytes once it has written them, which releases their memory reservation.
        Body::from(Bytes::from_owner(body)),
    )
        .into_response()
}

/// The scopes that a refused request needs. `Bearer::complete_challenge` puts them in its response.
#[derive(Clone)]
pub struct MissingScopes(pub Vec<String>);

/// Adds `Retry-After` or `WWW-Authenticate`, if the error calls for one.
fn with_error_header(mut response: Response, error: Option<&ErrorKind>) -> Response {
    let challenge =
        |parameters: String| Some((header::WWW_AUTHENTICATE, format!("Bearer {parameters}")));
    let error_header = error.and_then(|kind| match kind {
        ErrorKind::Busy => Some((header::RETRY_AFTER, "1".to_owned())),
        ErrorKind::RateLimited {
            retry_after_seconds,
        } => Some((header::RETRY_AFTER, retry_after_seconds.to_string())),
        ErrorKind::Unauthorized => challenge("error=\"invalid_token\"".to_owned()),
        ErrorKind::InsufficientScope(scopes) => {
            response
                .extensions_mut()
                .insert(MissingScopes(scopes.to_vec()));
            challenge("error=\"insufficient_scope\"".to_owned())
        }
        _ => None,
    });
    if let Some((name, Ok(value))) =
        error_header.map(|(name, value)| (name, HeaderValue::try_from(value)))
    {
        response.headers_mut().insert(name, value);
    }
    response
}

fn status_of(error: Option<&ErrorKind>, is_stateless: bool) -> StatusCode {
    match error {
        Some(ErrorKind::Busy) => StatusCode::SERVICE_UNAVAILABLE,
        Some(ErrorKind::RateLimited { .. }) => StatusCode::TOO_MANY_REQUESTS,
        Some(ErrorKind::Unauthorized) => StatusCode::UNAUTHORIZED,
        Some(ErrorKind::InsufficientScope(_)) => StatusCode::FORBIDDEN,
        // To an older client, 404 would mean that its session is gone.
        Some(ErrorKind::MethodNotFound) if is_stateless => StatusCode::NOT_FOUND,
        Some(ErrorKind::MissingCapability(_)) if is_stateless => StatusCode::BAD_REQUEST,
        Some(
            ErrorKind::ParseError
            | ErrorKind::InvalidRequest
            | ErrorKind::InvalidMeta
            | ErrorKind::HeaderMismatch
            | ErrorKind::UnsupportedRevision(_),
        ) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            id: None,
            error: CallError::invalid_request(message),
            client_name: None,
        }
    }

    /// Attaches the request's id, and writes any refused tool calls to the audit log.
    pub async fn of(self, incoming: &Incoming, caller: &Caller, server: &Server) -> Self {
        server.record_refusal(incoming, caller, &self.error).await;
        Self {
            id: incoming.id().map(Box::new),
            client_name: (incoming.requests().next())
                .and_then(|request| request.params.client_name())
                .map(Arc::from),
            ..self
        }
    }
}

impl From<CallError> for Refusal {
    fn from(error: CallError) -> Self {
        let status = match error.kind {
            ErrorKind::Busy => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self {
            status,
            id: None,
            error,
            client_name: None,
        }
    }
}

impl From<Rejection> for Refusal {
    fn from(Rejection { id, error }: Rejection) -> Self {
        Self {
            id: id.map(Box::new),
            ..error.into()
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let reply = Reply::error(self.id.as_deref(), &self.error, Revision::LATEST);
        let mut response = with_error_header(json(self.status, reply.json), Some(&self.error.kind));
        response.extensions_mut().insert(RefusalNote {
            reason: self.error.message,
            client_name: self.client_name,
        });
        response
    }
}

/// Logs each [`Refusal`]. A client that has not given its name is known by its `User-Agent`.
pub async fn log_refusal(request: Request, next: Next) -> Response {
    let agent = request
        .headers()
        .get(header::USER_AGENT)
        .and_then(|agent| agent.to_str().ok());
    let agent = agent.map(|agent| Arc::from(excerpt(agent, 100)));
    let response = next.run(request).await;
    if let Some(RefusalNote {
        reason,
        client_name,
    }) = response.extensions().get()
    {
        ClientName(client_name.clone().or(agent))
            .log_refusal(&format!("{reason} (HTTP {})", response.status().as_u16()));
    }
    response
}
