//! The client's side of HTTP+SSE, the transport of 2024-11-05.

use std::{future::ready, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header;
use url::Url;

use super::{
    Transport,
    pacing::Pacer,
    web::{self, EVENT_STREAM, Web},
};
use crate::{Handler, RequestError, peer::Peer};

/// Where the server wants its messages posted.
pub struct Endpoint {
    web: Web,
    url: Url,
}

pub async fn open(web: Web, pacer: Pacer, handler: Arc<dyn Handler>) -> Result<Arc<Peer>> {
    let request = |http: &reqwest::Client| {
        http.get(web.url.clone())
            .header(header::ACCEPT, EVENT_STREAM)
    };
    let response = web.send(request).await?;
    if !response.status().is_success() {
        return Err(RequestError::Status(response.status()).into());
    }
    let mut events = web::events(response, &pacer).try_filter(|event| ready(event.data.is_some()));
    let first = (events.next().await.and_then(Result::ok))
        .filter(|event| event.event.as_deref() == Some("endpoint"));
    let announced = first.and_then(|event| event.data);
    let mut url = (web.url).join(announced.context("it is not an MCP event stream")?.trim())?;
    ensure!(
        url.origin() == web.url.origin(),
        "it wants messages sent to another origin, which would get the headers too"
    );
    // An API key in the query must be sent with every request, as a header is.
    for (name, value) in web.url.query_pairs() {
        if url.query_pairs().all(|(other, _)| other != name) {
            url.query_pairs_mut().append_pair(&name, &value);
        }
    }
    let peer = Peer::new(Transport::Sse(Endpoint { web, url }), pacer, handler);
    let reader = peer.clone();
    peer.spawn(async move {
        while let Some(Ok(event)) = events.next().await {
            reader.receive(event.data.unwrap_or_default().as_bytes(), None);
        }
        reader.close();
    });
    Ok(peer)
}

impl Endpoint {
    pub async fn post(&self, json: String) -> Result<(), RequestError> {
        let body = Bytes::from(json);
        let request = |http: &reqwest::Client| {
            (http.post(self.url.clone()))
                .header(header::CONTENT_TYPE, "application/json")
                .body(body.clone())
        };
        match self.web.send(request).await?.status() {
            status if status.is_success() => Ok(()),
            status => Err(RequestError::Status(status)),
        }
    }
}
