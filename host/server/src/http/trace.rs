//! Copies HTTP requests and responses to the trace, whether or not they reach a route.

use std::{
    borrow::Cow,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, header},
    middleware::Next,
    response::Response,
};
use http_body_util::BodyExt;
use serde_json::{Map, Value, json};
use zmcp_common::secrets::{HIDDEN, rule};

use super::headers::{SESSION, media_types};
use crate::trace::{Direction, Trace};

/// Collects a request's body as the handler reads it, and records the request once the handler lets go of that.
struct TracedRequest {
    trace: Arc<Trace>,
    head: Value,
    body: Vec<u8>,
}

pub async fn record(State(trace): State<Arc<Trace>>, request: Request, next: Next) -> Response {
    static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);
    let number = LAST_NUMBER.fetch_add(1, Relaxed) + 1;
    let mut traced = TracedRequest {
        trace: trace.clone(),
        // The query may have a session's id, or a token.
        head: json!({ "request": number, "method": request.method().as_str(), "path": request.uri().path(), "headers": shown(request.headers()) }),
        body: Vec::new(),
    };
    let request = request.map(|body| {
        Body::new(
            body.inspect_frame(move |frame| traced.add(frame.data_ref().map_or(&[], |data| data))),
        )
    });

    let response = next.run(request).await;
    let head = json!({ "request": number, "status": response.status().as_u16(), "headers": shown(response.headers()) });
    trace.record(Direction::Out, Some(&head), &[]);
    let is_stream = media_types(response.headers(), header::CONTENT_TYPE)
        .any(|kind| kind == "text/event-stream");
    let http = json!({ "request": number });
    // A frame is a whole JSON body, or a whole event.
    let record = move |data: &[u8]| match is_stream {
        true => (data
            .split(|&byte| byte == b'\n')
            .filter_map(|line| line.strip_prefix(b"data: ")))
        .for_each(|message| trace.record(Direction::Out, Some(&http), &without_session(message))),
        false => trace.record(Direction::Out, Some(&http), data),
    };
    response.map(|body| {
        Body::new(
            body.inspect_frame(move |frame| {
                frame.data_ref().into_iter().for_each(|data| record(data))
            }),
        )
    })
}

impl TracedRequest {
    fn add(&mut self, data: &[u8]) {
        self.body.extend(data);
    }
}

impl Drop for TracedRequest {
    fn drop(&mut self) {
        self.trace
            .record(Direction::In, Some(&self.head), &self.body);
    }
}

/// The first event of `/sse` is an address whose query has the session's id.
fn without_session(data: &[u8]) -> Cow<'_, [u8]> {
    if !data.starts_with(b".") {
        return data.into();
    }
    match data.iter().position(|&byte| byte == b'=') {
        Some(end) => [&data[..=end], HIDDEN.as_bytes()].concat().into(),
        None => data.into(),
    }
}

fn shown(headers: &HeaderMap) -> Map<String, Value> {
    const CREDENTIALS: [header::HeaderName; 4] = [
        header::AUTHORIZATION,
        header::PROXY_AUTHORIZATION,
        header::COOKIE,
        SESSION,
    ];
    let value_of = |name: &header::HeaderName| {
        let values = headers
            .get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let value = Vec::from_iter(values).join(", ");
        let is_secret = CREDENTIALS.contains(name)
            || name != header::WWW_AUTHENTICATE
                && !rule::in_value(name.as_str(), &value).is_empty();
        if is_secret { HIDDEN.to_owned() } else { value }
    };
    headers
        .keys()
        .map(|name| (name.to_string(), value_of(name).into()))
        .collect()
}
