//! The client's side of HTTP+SSE, the transport of 2024-11-05, which rmcp lacks.

use std::{future::ready, io};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, sink};
use reqwest::{Response, header};
use rmcp::model::ClientJsonRpcMessage;
use sse_stream::SseStream;
use url::Url;
use zmcp_common::web::root_cause;

use super::{pacing::Pacer, process::Transport};

pub async fn open(http: reqwest::Client, url: &Url, pacer: Pacer) -> Result<Transport<io::Error>> {
    let response = http
        .get(url.clone())
        .header(header::ACCEPT, "text/event-stream")
        .send()
        .await;
    let response = response
        .and_then(Response::error_for_status)
        .map_err(|error| anyhow!(root_cause(&error)))?;
    let mut events = SseStream::from_bytes_stream(pacer.pace(response.bytes_stream(), true))
        .scan((), |(), event| ready(event.ok()))
        .filter(|event| ready(event.data.is_some()))
        .boxed();

    let first = events
        .next()
        .await
        .filter(|event| event.event.as_deref() == Some("endpoint"));
    let mut endpoint = url.join(
        first
            .and_then(|event| event.data)
            .context("it is not an MCP event stream")?
            .trim(),
    )?;
    ensure!(
        endpoint.origin() == url.origin(),
        "it wants messages sent to another origin, which would get the headers too"
    );

    // An API key in the query must be sent with every request, as a header is.
    for (name, value) in url.query_pairs() {
        if endpoint.query_pairs().all(|(other, _)| other != name) {
            endpoint.query_pairs_mut().append_pair(&name, &value);
        }
    }
    let outgoing = sink::unfold(
        (http, endpoint),
        async |(http, endpoint), message: ClientJsonRpcMessage| {
            let posted = http.post(endpoint.clone()).json(&message).send().await;
            posted
                .and_then(Response::error_for_status)
                .map_err(|error| io::Error::other(root_cause(&error)))?;
            Ok((http, endpoint))
        },
    );
    let incoming = events
        .filter_map(move |event| ready(event.data.and_then(|data| pacer.parse(data.as_bytes()))));
    Ok((Box::pin(outgoing), incoming.boxed()))
}
