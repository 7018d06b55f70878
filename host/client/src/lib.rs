//! A client for any MCP server, with or without the `initialize` handshake. It is built on rmcp,
//! whose types stay inside this crate: callers see only MCP's JSON. It knows nothing of zmcp's
//! server.

#[cfg(feature = "terminal")]
pub mod chat;
mod connect;
mod handler;
mod pacing;
mod process;
mod relay;
#[cfg(feature = "terminal")]
pub mod repl;
mod sse;
mod streamable;
#[cfg(feature = "terminal")]
pub mod terminal;

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures_util::future::BoxFuture;
use reqwest::{cookie::Jar, header::HeaderMap};
use rmcp::{RoleClient, ServiceError, model::SubscriptionFilter, service::RunningService};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use url::Url;
use zmcp_common::limits::Buffers;
use zmcp_protocol::WebTransport;

use self::{handler::Handler, process::ServerProcess};

pub use relay::Relayed;

const LISTEN_INTERVAL: Duration = Duration::from_secs(1);

/// The server to connect to.
pub enum Target {
    /// A command that inherits this process's environment.
    Command(Vec<OsString>),
    /// A command that runs in `folder` with only the variables in `env`.
    Bare {
        command: Vec<OsString>,
        env: Vec<(OsString, OsString)>,
        folder: PathBuf,
    },
    /// This zmcp executable, run with these arguments. Its warnings are forwarded to stderr.
    ThisProgram(Vec<OsString>),
    Url {
        url: Url,
        headers: HeaderMap,
        /// If `None`, each transport is tried in turn.
        transport: Option<WebTransport>,
        cookies: Option<Arc<Jar>>,
    },
}

pub struct Options {
    pub name: String,
    pub version: String,
    pub can_ask_the_user: bool,
    /// Applies to connecting and to list requests, but not to calls, which may legitimately be
    /// slow.
    pub timeout: ResponseTimeout,
    /// Starts with `initialize` instead of `server/discover`, for a server that never answers an
    /// unknown method.
    pub skips_probe: bool,
    /// For an upstream: the memory budget that its results share with the rest of the server.
    pub buffers: Option<Arc<Buffers>>,
}

/// How long to wait for a server's response.
#[derive(Clone, Copy)]
pub struct ResponseTimeout {
    pub time: Duration,
    /// The flag or config key that changes this timeout, to be named in the error message.
    pub setting: Option<&'static str>,
}

impl ResponseTimeout {
    pub fn from_flag(time: Duration) -> Self {
        Self {
            time,
            setting: Some("--timeout"),
        }
    }

    pub fn error_message(self) -> String {
        let advice = self
            .setting
            .map(|setting| format!("; {setting} allows it longer"));
        format!(
            "the server did not answer within {:?}{}",
            self.time,
            advice.unwrap_or_default()
        )
    }
}

impl Options {
    pub fn new(timeout: ResponseTimeout) -> Self {
        Self {
            name: "zmcp".to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            can_ask_the_user: false,
            timeout,
            skips_probe: false,
            buffers: None,
        }
    }
}

/// A notification or a request from the server.
pub enum Event {
    Progress {
        done: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    /// An elicitation request: its params, and the channel for its result.
    Question {
        params: Value,
        answer: oneshot::Sender<Value>,
    },
    ListsChanged,
}

/// The methods that an upstream uses return boxed futures. A future is compiled where it is boxed or
/// polled, so this keeps rmcp's generic code in this crate, where it is compiled once.
pub struct Client {
    service: RunningService<RoleClient, Handler>,
    process: Option<ServerProcess>,
    events: Mutex<mpsc::Receiver<Event>>,
    timeout: ResponseTimeout,
    closed: CancellationToken,
}

pub struct ServerInfo {
    pub name: String,
    pub version: String,
    pub revision: String,
    pub instructions: Option<String>,
}

impl Client {
    pub fn server(&self) -> ServerInfo {
        let info = json!(self.service.peer_info());
        let text = |value: &Value| value.as_str().map(str::to_owned);
        ServerInfo {
            name: text(&info["serverInfo"]["name"])
                .unwrap_or_else(|| "an unnamed server".to_owned()),
            version: text(&info["serverInfo"]["version"]).unwrap_or_default(),
            revision: text(&info["protocolVersion"]).unwrap_or_default(),
            instructions: text(&info["instructions"]),
        }
    }

    pub fn tools(&self) -> BoxFuture<'_, Result<Vec<Value>>> {
        Box::pin(async move { self.list("tools", self.service.list_all_tools()).await })
    }

    pub async fn prompts(&self) -> Result<Vec<Value>> {
        self.list("prompts", self.service.list_all_prompts()).await
    }

    pub async fn resources(&self) -> Result<Vec<Value>> {
        self.list("resources", self.service.list_all_resources())
            .await
    }

    pub async fn templates(&self) -> Result<Vec<Value>> {
        self.list("resources", self.service.list_all_resource_templates())
            .await
    }

    /// Dropping the future cancels the call. The same holds for [`Self::prompt`] and
    /// [`Self::read`].
    pub async fn call(&self, name: &str, arguments: &Map<String, Value>) -> Result<Value> {
        self.result(
            self.service
                .call_tool(typed(json!({ "name": name, "arguments": arguments }))?)
                .await,
        )
        .await
    }

    pub async fn prompt(&self, name: &str, arguments: &Map<String, Value>) -> Result<Value> {
        self.result(
            self.service
                .get_prompt(typed(json!({ "name": name, "arguments": arguments }))?)
                .await,
        )
        .await
    }

    pub async fn read(&self, uri: &str) -> Result<Value> {
        self.result(
            self.service
                .read_resource(typed(json!({ "uri": uri }))?)
                .await,
        )
        .await
    }

    /// Cancel-safe.
    pub async fn next_event(&self) -> Option<Event> {
        self.events.lock().await.recv().await
    }

    fn has_handshake(&self) -> bool {
        self.service
            .peer_info()
            .is_none_or(|info| info.protocol_version.has_initialize())
    }

    /// Subscribes to [`Event::ListsChanged`] on a 2026-07-28 server. Older servers send it without
    /// a subscription.
    pub fn follow_lists(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let filter = typed::<SubscriptionFilter>(
                json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true }),
            );
            let Ok(filter) = filter else { return };
            if self.has_handshake()
                || !json!(self.service.peer_info())["capabilities"]
                    .as_object()
                    .is_some_and(|all| all.values().any(|each| each["listChanged"] == true))
            {
                return;
            }
            let first =
                tokio::time::timeout(LISTEN_INTERVAL, self.service.listen(filter.clone())).await;
            let (handler, peer) = (self.service.service().clone(), self.service.peer().clone());
            tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
                let mut subscription = first.ok().and_then(Result::ok);
                loop {
                    while let Some(open) = &mut subscription
                        && let Ok(Some(_)) = open.next().await
                    {
                        handler.note_change();
                    }
                    // The subscription ended. The server may have restarted with different lists.
                    tokio::time::sleep(LISTEN_INTERVAL).await;
                    subscription = peer.listen(filter.clone()).await.ok();
                    handler.note_change();
                }
            }));
        })
    }

    /// Whether a list has changed since the last call of this method.
    pub fn take_change(&self) -> bool {
        self.service.service().take_change()
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_transport_closed()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Stops error messages from quoting the server's output, which may contain the arguments of a
    /// call.
    pub fn stop_quoting(&self) {
        self.process.iter().for_each(ServerProcess::stop_quoting);
    }

    /// Returns the last lines of the server's stderr, if this client started the server.
    pub fn last_stderr(&self) -> Vec<String> {
        self.process
            .iter()
            .flat_map(ServerProcess::last_stderr)
            .collect()
    }

    pub async fn why_closed(&self) -> anyhow::Error {
        self.explain(ServiceError::TransportClosed).await
    }

    /// Ends the session, and stops the server if this client started it.
    pub fn close(mut self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let _ = self
                .service
                .close_with_timeout(Duration::from_secs(2))
                .await;
            if let Some(process) = self.process {
                process.end().await;
            }
        })
    }

    /// Fetches a list. It is empty if the server lacks the capability or the method.
    async fn list<T: Serialize>(
        &self,
        capability: &str,
        all: impl Future<Output = Result<Vec<T>, ServiceError>>,
    ) -> Result<Vec<Value>> {
        if json!(self.service.peer_info())["capabilities"][capability].is_null() {
            return Ok(Vec::new());
        }
        match tokio::time::timeout(self.timeout.time, all).await {
            Ok(Ok(entries)) => Ok(entries.iter().map(|entry| json!(entry)).collect()),
            Ok(Err(ServiceError::McpError(error))) if error.code.0 == -32601 => Ok(Vec::new()),
            Ok(Err(error)) => Err(self.explain(error).await),
            Err(_) => Err(process::with_diagnostics(
                self.process.as_ref(),
                self.timeout.error_message(),
            )
            .await),
        }
    }

    async fn result(&self, result: Result<impl Serialize, ServiceError>) -> Result<Value> {
        match result {
            Ok(result) => Ok(json!(result)),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn explain(&self, error: ServiceError) -> anyhow::Error {
        let reason = match error {
            ServiceError::McpError(error) => {
                return anyhow!("{} (error {})", error.message, error.code.0);
            }
            ServiceError::TransportClosed => "the server closed the connection".to_owned(),
            ServiceError::TransportSend(error) => streamable::describe(&error),
            other => other.to_string(),
        };
        process::with_diagnostics(self.process.as_ref(), reason).await
    }
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T> {
    Ok(serde_json::from_value(json)?)
}

/// Shared between a client and the tasks that read for it.
type Shared<T> = Arc<parking_lot::Mutex<T>>;
