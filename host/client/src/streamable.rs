//! The client's side of Streamable HTTP. rmcp implements it, except that the response to a tool
//! call is read here, so that backpressure can be applied.

use std::{collections::HashMap, future::ready, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{
    StatusCode,
    header::{self, HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage},
    transport::{
        DynamicTransportError,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};
use sse_stream::{Sse, SseStream};
use zmcp_common::{text::excerpt, web::root_cause};

use crate::pacing::Pacer;

type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct PacedClient {
    pub http: reqwest::Client,
    pub pacer: Pacer,
}

impl StreamableHttpClient for PacedClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        if !matches!(&message, JsonRpcMessage::Request(sent) if matches!(sent.request, ClientRequest::CallToolRequest(_)))
        {
            return self
                .http
                .post_message(uri, message, session, token, headers)
                .await;
        }
        let mut request = (self.http.post(&*uri).json(&message))
            .header(header::ACCEPT, "text/event-stream, application/json")
            .headers(headers.into_iter().collect());
        if let Some(session) = &session {
            request = request.header("mcp-session-id", &**session);
        }
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Error::SessionExpired);
        }
        let (status, content_type) = (
            response.status(),
            response.headers().get(header::CONTENT_TYPE),
        );
        let is_event_stream = content_type.is_some_and(|kind| {
            kind.as_bytes()
                .to_ascii_lowercase()
                .starts_with(b"text/event-stream")
        });
        let body = self.pacer.pace(response.bytes_stream(), is_event_stream);
        if status == StatusCode::ACCEPTED {
            return Ok(StreamableHttpPostResponse::Accepted);
        } else if is_event_stream && status.is_success() {
            let pacer = self.pacer.clone();
            let events = SseStream::from_bytes_stream(body).map_ok(move |mut event| {
                if let Some(error) = event
                    .data
                    .as_ref()
                    .and_then(|data| pacer.replacement_for(data.as_bytes()))
                {
                    event.data = error.and_then(|error| serde_json::to_string(&error).ok());
                }
                event
            });
            return Ok(StreamableHttpPostResponse::Sse(events.boxed(), None));
        }
        let body = body.try_fold(Vec::new(), |mut body, chunk| {
            body.extend_from_slice(&chunk);
            ready(Ok(body))
        });
        // An error status may come with a JSON-RPC error, which says more.
        match self.pacer.parse(&body.await?) {
            Some(message) => Ok(StreamableHttpPostResponse::Json(message, None)),
            None => Err(Error::UnexpectedServerResponse(
                format!("the server answered {status}, with no JSON-RPC message").into(),
            )),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.http.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Error> {
        self.http
            .get_stream(uri, session, last_event, token, headers)
            .await
    }
}

/// Describes a transport's error without its URL, which may hold a secret.
pub fn describe(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<Error>() {
        Some(Error::Client(error)) => root_cause(error),
        Some(other) => excerpt(&other.to_string(), 500).into_owned(),
        None => root_cause(&*error.error),
    }
}
