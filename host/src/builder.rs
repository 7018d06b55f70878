//! The public way to build a server of one's own.

use std::path::PathBuf;

use zmcp_backends::library::worker_process;
use zmcp_config::{Config, Embedded, Overrides, Transport};
use zmcp_plugin_api::{Tool, Value};

use crate::{
    AuditEvent, Caller, RawCall,
    app::{self, Additions},
};

/// Why a server could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);

/// An MCP server in a program of your own. It serves only what you give it, and reads no home.
///
/// It logs through `tracing`, and its methods need a tokio runtime.
#[must_use]
pub struct Builder {
    overrides: Overrides,
    additions: Additions,
}

impl Builder {
    /// Creates a builder. The name and the version are reported to clients.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let embedded = Some(Embedded {
            name: name.into(),
            version: version.into(),
            resolvers: Vec::new(),
        });
        Self {
            overrides: Overrides {
                embedded,
                ..Overrides::default()
            },
            additions: Additions::default(),
        }
    }

    /// Adds tools from `zmcp_plugin_api::tools!`. They run on threads of this process, with no
    /// sandbox: a panic fails its call, but a crash ends the server.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.additions.tools.extend(tools);
        self
    }

    /// Adds a folder of compiled plugins. It needs [`serve_as_worker_if_asked`](crate::serve_as_worker_if_asked).
    pub fn plugins(mut self, folder: impl Into<PathBuf>) -> Self {
        self.overrides.folders.plugins.push(folder.into());
        self
    }

    /// Adds a folder of prompt files.
    pub fn prompts(mut self, folder: impl Into<PathBuf>) -> Self {
        self.overrides.folders.prompts.push(folder.into());
        self
    }

    /// Adds a folder of files to serve as resources.
    pub fn resources(mut self, folder: impl Into<PathBuf>) -> Self {
        self.overrides.folders.resources.push(folder.into());
        self
    }

    /// Adds a folder of skills. It needs the `markdown-prompts` feature.
    pub fn skills(mut self, folder: impl Into<PathBuf>) -> Self {
        self.overrides.folders.skills.push(folder.into());
        self
    }

    /// Reads limits, grants and the rest from a file in the format of `zmcp.toml`.
    pub fn config(mut self, file: impl Into<PathBuf>) -> Self {
        self.overrides.file = Some(file.into());
        self
    }

    /// Lets a virtual tool have `inject = { argument = "NAME" }`. The call is refused if the
    /// resolver returns `None` or a blank value, panics, or outlasts `limits.call_timeout`.
    pub fn resolver<F: Future<Output = Option<Value>> + Send + 'static>(
        mut self,
        name: impl Into<String>,
        resolver: impl Fn(Option<Caller>) -> F + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        self.overrides
            .embedded
            .iter_mut()
            .for_each(|embedded| embedded.resolvers.push(name.clone()));
        self.additions
            .hooks
            .resolvers
            .insert(name, Box::new(move |caller| Box::pin(resolver(caller))));
        self
    }

    /// Adds a check that runs just before each raw tool call. An error refuses the call, and is
    /// shown to the model. A panic or exceeding `limits.call_timeout` refuses it too.
    pub fn policy<F: Future<Output = Result<(), String>> + Send + 'static>(
        mut self,
        policy: impl Fn(RawCall) -> F + Send + Sync + 'static,
    ) -> Self {
        self.additions
            .hooks
            .policies
            .push(Box::new(move |call| Box::pin(policy(call))));
        self
    }

    /// Adds a function that gets each audit event, with or without an audit file. It must not block.
    pub fn audit(mut self, sink: impl Fn(&AuditEvent) + Send + Sync + 'static) -> Self {
        self.additions.sinks.push(Box::new(sink));
        self
    }

    /// Serves stdin and stdout until the client disconnects, or until SIGTERM or Ctrl-C. Nothing
    /// else in the program may print to stdout.
    pub async fn serve_stdio(self) -> Result<(), Error> {
        self.serve(Transport::Stdio).await
    }

    /// Serves `/mcp`, `/sse`, `/healthz` and `/metrics` until SIGTERM or Ctrl-C. The address must be
    /// on loopback, unless the config has `[auth]`.
    #[cfg(feature = "http")]
    pub async fn serve_http(self, address: std::net::SocketAddr) -> Result<(), Error> {
        self.serve(Transport::Http(Some(zmcp_config::Address(address))))
            .await
    }

    /// The routes `/mcp`, `/sse` and `/messages`, to merge or nest into your own. They check `Host`
    /// and `Origin`, and tokens if the config has `[auth]`. Limits on connections are yours to add.
    #[cfg(feature = "http")]
    pub async fn into_router(self) -> Result<axum::Router, Error> {
        let running = app::Running::start(self.load()?, self.overrides, self.additions).await;
        let running = running.map_err(|error| Error(error.into()))?;
        let router = zmcp_server::http::router(&running.server);
        // The folders are watched until the router is dropped.
        Ok(router.layer(axum::Extension(std::sync::Arc::new(running))))
    }

    async fn serve(mut self, transport: Transport) -> Result<(), Error> {
        self.overrides.transport = Some(transport);
        app::serve(self.load()?, self.overrides, self.additions)
            .await
            .map_err(Error)
    }

    fn load(&self) -> Result<Config, Error> {
        let config = Config::load(&self.overrides).map_err(Error)?;
        if !config.folders.plugins.is_empty() && !worker_process::can_be_started() {
            return Err(Error(anyhow::anyhow!(
                "to serve plugins, call `zmcp::serve_as_worker_if_asked()` first thing in `main`"
            )));
        }
        let lacks = [
            (
                "upstreams",
                "[upstreams]",
                !cfg!(feature = "upstreams") && !config.upstreams.is_empty(),
            ),
            (
                "jwt",
                "[auth.jwt]",
                !cfg!(feature = "jwt") && config.auth.jwt.is_some(),
            ),
        ];
        if let Some((feature, table, _)) = lacks.into_iter().find(|(.., is_lacking)| *is_lacking) {
            return Err(Error(anyhow::anyhow!(
                "{} has {table}, which needs the `{feature}` feature of the zmcp crate",
                config.file.display()
            )));
        }
        Ok(config)
    }
}
