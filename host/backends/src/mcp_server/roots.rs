//! Roots for a server that asks for them when it starts, and not during a call.
//!
//! Such a server keeps them for its whole session, which all callers share. So only the local client's
//! roots are given, and a remote caller cannot point the server at other folders.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use zmcp_pipeline::{Caller, Request, Response};
use zmcp_plugin_api::wire::{InputMethod, InputRequest};

use super::{McpServer, connection::Connection};

pub const KEY: &str = "roots";
/// How long a server has to ask after it has started, or is told that the roots have changed.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// How long it has to apply them. MCP has no way to learn when that is done.
const SETTLING_TIME: Duration = Duration::from_millis(100);

pub struct SessionRoots {
    current: watch::Receiver<Value>,
    /// What the server was last told, and when.
    told: watch::Sender<Option<(Value, Instant)>>,
}

pub fn none() -> Value {
    json!({ "roots": [] })
}

/// The round that asks the client for its roots before the call is made.
pub fn question() -> Response {
    let request = InputRequest {
        method: InputMethod::ListRoots,
        params: Default::default(),
    };
    Response::NeedsInput {
        requests: [(KEY.to_owned(), request)].into(),
        state: json!({ KEY: true }),
    }
}

impl SessionRoots {
    pub fn new(current: watch::Receiver<Value>) -> Self {
        Self {
            current,
            told: watch::Sender::new(None),
        }
    }

    pub fn are_wanted(&self) -> bool {
        self.told.borrow().is_some()
    }

    pub fn answer(&self) -> Value {
        let roots = self.current.borrow().clone();

        self.told
            .send_replace(Some((roots.clone(), Instant::now())));
        roots
    }
}

impl McpServer {
    /// Whether the client should be asked for its roots before this call. It is asked each time, since
    /// a client of 2026-07-28 does not say when they change.
    pub(super) fn needs_roots(&self, request: &Request<'_>) -> bool {
        let is_wanted = || {
            let state = self.state.lock();
            state
                .listing
                .as_ref()
                .is_some_and(|listing| listing.wants_roots)
                || (state.connection.as_ref()).is_some_and(|own| own.events.roots.are_wanted())
        };
        matches!(request.sender(), Caller::Local(_))
            && request.capabilities.has_roots()
            && !self.definition.names_its_folder
            && is_wanted()
    }
}

impl Connection {
    /// Holds back a remote caller with roots until a new server has had time to ask for the session's.
    /// That question would be taken for the call's, and the other callers would get its answer.
    pub(super) async fn let_it_ask_for_roots(&self, request: &Request<'_>) {
        let end = self.opened + REQUEST_TIMEOUT;
        if request.capabilities.has_roots()
            && !matches!(request.sender(), Caller::Local(_))
            && self.client.server().has_handshake
            && Instant::now() < end
        {
            let mut told = self.events.roots.told.subscribe();
            let _ = timeout_at(end, told.wait_for(Option::is_some)).await;
        }
    }

    /// Brings the server's roots up to date. Returns false if it keeps its old ones.
    pub(super) async fn update_roots(&self) -> bool {
        let roots = &self.events.roots;
        let current = roots.current.borrow().clone();
        let is_current = |told: &Option<(Value, Instant)>| {
            told.as_ref().is_none_or(|(told, _)| *told == current)
        };
        if !is_current(&roots.told.borrow()) {
            let asking = async {
                self.client.announce_new_roots().await;
                let _ = roots.told.subscribe().wait_for(is_current).await;
            };
            if timeout(REQUEST_TIMEOUT, asking).await.is_err() {
                roots.answer();
                return false;
            }
        }
        let told_at = roots.told.borrow().as_ref().map(|(_, time)| *time);
        if let Some(time) = told_at.filter(|time| time.elapsed() < SETTLING_TIME) {
            sleep_until(time + SETTLING_TIME).await;
        }
        true
    }
}
