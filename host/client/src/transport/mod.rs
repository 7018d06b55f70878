//! The three ways to carry messages to a server: pipes, Streamable HTTP and HTTP+SSE.

pub mod pacing;
pub mod process;
pub mod sse;
pub mod streamable;
pub mod web;

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc;

use self::{sse::Endpoint, streamable::Streamable};
use crate::{RequestError, error::CLOSED, peer::Peer};

pub enum Transport {
    /// The queue of lines for the server's stdin.
    Pipe(mpsc::Sender<String>),
    Streamable(Streamable),
    Sse(Endpoint),
}

/// What Streamable HTTP repeats from a message in its headers.
#[derive(Default)]
pub struct Labels<'a> {
    /// `None` for a response.
    pub method: Option<&'a str>,
    /// Header names, each with its value before any encoding.
    pub values: Vec<(String, String)>,
}

impl<'a> Labels<'a> {
    pub fn of(method: &'a str) -> Self {
        Self {
            method: Some(method),
            values: Vec::new(),
        }
    }
}

impl Transport {
    /// Sends a message. `request` is its id, if it is a request. Whatever comes back goes to `peer`.
    pub async fn send(
        &self,
        peer: &Arc<Peer>,
        json: String,
        request: Option<u64>,
        labels: Labels<'_>,
    ) -> Result<(), RequestError> {
        match self {
            Self::Pipe(lines) => {
                (lines.send(json).await).map_err(|_| RequestError::NotSent(CLOSED.to_owned()))
            }
            Self::Streamable(http) => http.post(peer, json, request, labels).boxed().await,
            Self::Sse(endpoint) => endpoint.post(json).boxed().await,
        }
    }

    pub fn has_labels(&self) -> bool {
        self.streamable().is_some()
    }

    /// Whether dropping a request's stream is all that it takes to cancel it.
    pub fn cancels_by_closing(&self) -> bool {
        self.streamable().is_some_and(|http| !http.has_handshake())
    }

    /// Sets the revision that `initialize` has agreed on. `None` stands for 2026-07-28.
    pub fn set_revision(&self, revision: Option<&str>) {
        self.streamable()
            .inspect(|http| http.set_revision(revision));
    }

    /// Starts to receive what the server sends outside any request, after a handshake.
    pub async fn listen(&self, peer: &Arc<Peer>) {
        if let Some(http) = self.streamable() {
            http.listen(peer).await;
        }
    }

    pub async fn end_session(&self) {
        if let Some(http) = self.streamable() {
            http.delete_session().await;
        }
    }

    fn streamable(&self) -> Option<&Streamable> {
        match self {
            Self::Streamable(http) => Some(http),
            Self::Pipe(_) | Self::Sse(_) => None,
        }
    }
}
