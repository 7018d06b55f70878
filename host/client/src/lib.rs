//! A client for any MCP server, with or without the `initialize` handshake. It keeps a server's
//! results as the JSON that was sent, and knows nothing of zmcp's server.

#[cfg(feature = "terminal")]
pub mod chat;
mod connect;
mod error;
mod event;
mod follow;
#[cfg(feature = "terminal")]
mod interactive;
mod lists;
mod message;
pub mod oauth;
mod options;
mod peer;
#[cfg(feature = "terminal")]
pub mod repl;
mod request;
mod tasks;
#[cfg(feature = "terminal")]
pub mod terminal;
mod transport;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use zmcp_protocol::Mirror;

use self::{
    peer::Peer,
    transport::process::{self, ServerProcess},
};
pub use error::{RequestError, RpcError};
pub use event::{Event, Handler, Question};
pub use follow::Subscriptions;
#[cfg(feature = "terminal")]
pub use interactive::InteractiveClient;
pub use lists::{List, ListKind};
pub use options::{Launched, Launcher, Options, ResponseTimeout, Target};
pub use request::Outgoing;
pub use tasks::RemoteTask;

/// One connection to a server. Dropping it kills a server that it has started.
pub struct Client {
    peer: Arc<Peer>,
    process: Option<ServerProcess>,
    options: Options,
    server: ServerInfo,
    /// Counts the sessions that have been opened in place of expired ones.
    session: watch::Sender<u64>,
    /// Held while such a session is opened.
    reopening: tokio::sync::Mutex<()>,
    /// The `tasks/cancel` requests that are on their way.
    cancellations: TaskTracker,
    /// For each tool, the arguments that an HTTP request must repeat in its headers.
    mirrors: Mutex<HashMap<String, Vec<Mirror>>>,
}

/// What a server said about itself when the connection was opened.
#[derive(Default)]
pub struct ServerInfo {
    pub name: String,
    pub version: String,
    pub revision: String,
    pub instructions: Option<String>,
    pub capabilities: Value,
    pub has_handshake: bool,
    /// Whether it ignores `server/discover` or exits on it. See [`Options::skips_probe`].
    pub fails_probe: bool,
}

impl Client {
    pub fn server(&self) -> &ServerInfo {
        &self.server
    }

    pub fn is_closed(&self) -> bool {
        self.peer.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.peer.closed.cancelled().await;
    }

    /// Stops error messages from quoting the server's output, which may contain the arguments of a
    /// call.
    pub fn stop_quoting(&self) {
        self.process.iter().for_each(ServerProcess::stop_quoting);
    }

    /// Returns the last lines of the server's stderr, if this client started the server.
    pub fn last_stderr(&self) -> Vec<String> {
        (self.process.iter())
            .flat_map(ServerProcess::last_stderr)
            .collect()
    }

    /// Adds the server's exit status and output to an error, if the server did not answer.
    pub async fn explain(&self, error: RequestError) -> anyhow::Error {
        match error {
            RequestError::NotSent(reason) | RequestError::Lost(reason) => {
                process::with_diagnostics(self.process.as_ref(), reason).await
            }
            answered => answered.into(),
        }
    }

    /// For a server that this client started and that has exited: says how, as in "exited with status 1".
    pub async fn describe_exit(&self) -> Option<String> {
        self.process.as_ref()?.describe_exit().await
    }

    /// Has a server with the `initialize` handshake ask for the roots again.
    pub async fn announce_new_roots(&self) {
        let _ = (self.peer)
            .notify("notifications/roots/list_changed", serde_json::json!({}))
            .await;
    }

    /// Ends the session, and stops the server if this client started it.
    pub async fn close(&self) {
        // A task would outlive the connection.
        self.cancellations.close();
        let _ = tokio::time::timeout(tasks::TIME_TO_CANCEL, self.cancellations.wait()).await;
        self.peer.end_session().await;
        if let Some(process) = &self.process {
            process.end().await;
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.peer.close();
    }
}
