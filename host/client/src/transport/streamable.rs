//! The client's side of Streamable HTTP, with the sessions and resumable streams of the revisions
//! before 2026-07-28.

use std::{sync::Arc, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::{
    Method, Response, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use tokio::{
    sync::oneshot,
    task::AbortHandle,
    time::{sleep, timeout},
};
use zmcp_common::limits::SMALL_MESSAGE;
use zmcp_protocol::{Revision, schema::plain};

use super::{
    Labels, Transport,
    web::{self, EVENT_STREAM, Events, Web},
};
use crate::{RequestError, RpcError, message::Message, peer::Peer};

const SESSION_HEADER: &str = "mcp-session-id";
const REVISION_HEADER: &str = "mcp-protocol-version";
/// The wait before a stream is opened again, unless the server names another.
const RETRY_DELAY: Duration = Duration::from_secs(1);
const SHORTEST_RETRY_DELAY: Duration = Duration::from_millis(10);
/// How many times in a row a request's stream may fail to open again.
const MAX_FAILED_RESUMPTIONS: usize = 3;
/// How long to wait for a stream to open. Some servers send no headers before their first event.
const OPEN_TIMEOUT: Duration = Duration::from_millis(300);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Streamable {
    web: Web,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    /// The revision and any session id, as they go with each request.
    headers: HeaderMap,
    has_handshake: bool,
    /// The task that reads the stream of unsolicited messages.
    listening: Option<AbortHandle>,
}

/// Where a stream left off, and how long to wait before it is opened again.
struct Position {
    last_event: Option<String>,
    delay: Duration,
    /// The size of the events so far.
    bytes: usize,
}

impl Streamable {
    pub fn new(web: Web) -> Self {
        Self {
            web,
            session: Mutex::default(),
        }
    }

    pub fn has_handshake(&self) -> bool {
        self.session.lock().has_handshake
    }

    pub fn set_revision(&self, agreed: Option<&str>) {
        let revision = agreed.map_or_else(
            || plain(&serde_json::json!(Revision::LATEST)),
            str::to_owned,
        );
        let mut session = self.session.lock();
        session.has_handshake = agreed.is_some();
        (session.headers).insert(REVISION_HEADER, encode(&revision));
    }

    /// For a request, returns once the response has gone to `peer`, or will come on another stream.
    pub async fn post(
        &self,
        peer: &Arc<Peer>,
        json: String,
        request: Option<u64>,
        labels: Labels<'_>,
    ) -> Result<(), RequestError> {
        let opens_session = labels.method == Some("initialize");
        let mut headers = if opens_session {
            HeaderMap::new()
        } else {
            self.session.lock().headers.clone()
        };
        let has_session = headers.contains_key(SESSION_HEADER);
        headers.extend(
            (labels.method).map(|method| (HeaderName::from_static("mcp-method"), encode(method))),
        );
        for (name, value) in &labels.values {
            headers.extend(name.parse::<HeaderName>().map(|name| (name, encode(value))));
        }
        let body = Bytes::from(json);
        let sending = self.web.send(|http| {
            (http.post(self.web.url.clone()))
                .headers(headers.clone())
                .header(header::ACCEPT, "application/json, text/event-stream")
                .header(header::CONTENT_TYPE, "application/json")
                .body(body.clone())
        });
        let response = sending.await?;
        drop(body);
        if !response.status().is_success() {
            return Err(refusal(response, peer, has_session).await);
        }
        if opens_session {
            let own = &mut self.session.lock().headers;
            own.remove(SESSION_HEADER);
            let id = response.headers().get(SESSION_HEADER).cloned();
            id.map(|id| own.insert(SESSION_HEADER, id));
        }
        let Some(id) = request.filter(|_| response.status() != StatusCode::ACCEPTED) else {
            return Ok(());
        };
        if web::is_event_stream(&response) {
            let events = web::events(response, &peer.pacer);
            return self.read_until_answered(peer, events, id).await;
        }
        peer.receive(&web::whole_body(response, &peer.pacer).await?, Some(id));
        if peer.is_waiting_for(id) {
            return Err(RequestError::Malformed);
        }
        Ok(())
    }

    async fn read_until_answered(
        &self,
        peer: &Arc<Peer>,
        mut events: Events,
        id: u64,
    ) -> Result<(), RequestError> {
        let mut position = Position::start();
        loop {
            let ending = position.read(&mut events, peer, Some(id)).await;
            if !peer.is_waiting_for(id) {
                // Only a connection whose response was read to its end can be used again. After a
                // large event, that is not worth keeping the stream's buffers for.
                if position.bytes <= SMALL_MESSAGE {
                    peer.spawn(async move { _ = timeout(CLOSE_TIMEOUT, events.count()).await });
                }
                return Ok(());
            } else if let Err(RequestError::TooLarge) = ending {
                return ending;
            }
            // A server may close the stream of a slow request, and go on where it left off.
            let can_resume = self.has_handshake() && position.last_event.is_some();
            let mut resumed = None;
            for _ in 0..MAX_FAILED_RESUMPTIONS {
                if can_resume && resumed.is_none() {
                    sleep(position.delay).await;
                    resumed = self.open_stream(peer, &position).await.ok();
                }
            }
            events = resumed.ok_or(ending.err().unwrap_or_else(RequestError::closed))?;
        }
    }

    pub async fn listen(&self, peer: &Arc<Peer>) {
        let (reader, (opened, opening)) = (peer.clone(), oneshot::channel::<()>());
        let task = peer.spawn(async move {
            if let Transport::Streamable(http) = &reader.transport {
                http.read_unsolicited(&reader, opened).await;
            }
        });
        (self.session.lock().listening.replace(task)).inspect(AbortHandle::abort);
        let _ = timeout(OPEN_TIMEOUT, opening).await;
    }

    /// Drops `opened` after the first attempt.
    async fn read_unsolicited(&self, peer: &Arc<Peer>, opened: oneshot::Sender<()>) {
        let (mut position, mut opened) = (Position::start(), Some(opened));
        loop {
            let stream = self.open_stream(peer, &position).await;
            opened.take();
            match stream {
                Ok(mut events) => _ = position.read(&mut events, peer, None).await,
                Err(RequestError::NotSent(_) | RequestError::Lost(_)) => {}
                // The server has no such stream, or has ended the session.
                Err(_) => return,
            }
            sleep(position.delay.max(RETRY_DELAY)).await;
        }
    }

    async fn open_stream(&self, peer: &Peer, from: &Position) -> Result<Events, RequestError> {
        let mut headers = self.session.lock().headers.clone();
        let last_event = from.last_event.as_ref().and_then(|id| id.parse().ok());
        last_event.map(|id| headers.insert("last-event-id", id));
        headers.insert(header::ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        let response = self.send_without_body(Method::GET, headers).await?;
        if !response.status().is_success() || !web::is_event_stream(&response) {
            return Err(RequestError::Status(response.status()));
        }
        Ok(web::events(response, &peer.pacer))
    }

    pub async fn delete_session(&self) {
        let headers = std::mem::take(&mut self.session.lock().headers);
        if headers.contains_key(SESSION_HEADER) {
            let _ = timeout(
                CLOSE_TIMEOUT,
                self.send_without_body(Method::DELETE, headers),
            )
            .await;
        }
    }

    async fn send_without_body(
        &self,
        method: Method,
        headers: HeaderMap,
    ) -> Result<Response, RequestError> {
        let request = |http: &reqwest::Client| {
            (http.request(method.clone(), self.web.url.clone())).headers(headers.clone())
        };
        self.web.send(request).await
    }
}

impl Position {
    fn start() -> Self {
        Self {
            last_event: None,
            delay: RETRY_DELAY,
            bytes: 0,
        }
    }

    /// Passes events to `peer` until the stream ends or `request` is answered.
    async fn read(
        &mut self,
        events: &mut Events,
        peer: &Arc<Peer>,
        request: Option<u64>,
    ) -> Result<(), RequestError> {
        while request.is_none_or(|id| peer.is_waiting_for(id))
            && let Some(event) = events.next().await.transpose()?
        {
            self.last_event = event.id.or(self.last_event.take());
            let delay = event.retry.map(Duration::from_millis);
            self.delay = delay.unwrap_or(self.delay).max(SHORTEST_RETRY_DELAY);
            if let Some(data) = event.data {
                self.bytes += data.len();
                peer.receive(data.as_bytes(), request);
            }
        }
        Ok(())
    }
}

/// Reads a response with an error status, whose body may say more.
async fn refusal(response: Response, peer: &Peer, has_session: bool) -> RequestError {
    let status = response.status();
    let body = (web::whole_body(response, &peer.pacer).await).unwrap_or_default();
    let error = match peer.pacer.parse(&body).pop() {
        Some(Message::Response {
            outcome: Err(RequestError::Rpc(error)),
            ..
        }) => Some(error),
        _ => None,
    };
    let names_session = String::from_utf8_lossy(&body)
        .to_lowercase()
        .contains("session");
    let is_about_request = error.as_ref().is_some_and(|error| {
        [RpcError::METHOD_NOT_FOUND, RpcError::INVALID_PARAMS].contains(&error.code)
            && !names_session
    });
    // MCP prescribes 404, but the SDKs' own examples answer 400.
    if has_session
        && !is_about_request
        && [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST].contains(&status)
    {
        let is_certain = status == StatusCode::NOT_FOUND || names_session;
        return RequestError::SessionExpired { is_certain };
    }
    error.map_or(RequestError::Status(status), RequestError::Rpc)
}

/// Writes any text as a header's value, in base64 if it would not arrive unchanged.
fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if is_plain {
        text.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    };
    value.try_into().expect("it is printable ASCII")
}
