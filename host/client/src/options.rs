//! Which server to connect to, and how.

use std::{any::Any, ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use reqwest::{cookie::Jar, header::HeaderMap};
use serde_json::{Value, json};
use tokio::process::Child;
use url::Url;
use zmcp_common::limits::Buffers;
use zmcp_protocol::WebTransport;

use crate::oauth::Account;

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
    /// A process that the caller starts, for example in a sandbox.
    Launched(Box<dyn Launcher>),
    Url {
        url: Url,
        headers: HeaderMap,
        /// If `None`, each transport is tried in turn.
        transport: Option<WebTransport>,
        cookies: Option<Arc<Jar>>,
        /// Where OAuth tokens come from, unless `headers` has the credentials.
        account: Option<Arc<Account>>,
    },
}

/// Starts a stdio server. One connection may take more than one start.
pub trait Launcher: Send + Sync {
    fn launch(&self) -> BoxFuture<'_, anyhow::Result<Launched>>;
}

pub struct Launched {
    /// The leader of a process group, with all three standard streams piped.
    pub child: Child,
    /// Receives each line that it prints besides JSON-RPC.
    pub on_output: Arc<dyn Fn(&str) + Send + Sync>,
    /// What the process uses, such as its folders. It is dropped after the process has ended.
    pub resources: Box<dyn Any + Send + Sync>,
}

#[derive(Clone)]
pub struct Options {
    pub name: String,
    pub version: String,
    /// The capabilities to declare, unless a request has its own.
    pub capabilities: Value,
    /// Applies to connecting and to lists, but not to calls, which may legitimately be slow.
    pub timeout: ResponseTimeout,
    /// Tries `initialize` before `server/discover`, which saves time if that is known to fail.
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
            capabilities: json!({}),
            timeout,
            skips_probe: false,
            buffers: None,
        }
    }

    pub(crate) fn client_info(&self) -> Value {
        json!({ "name": self.name, "version": self.version })
    }
}
