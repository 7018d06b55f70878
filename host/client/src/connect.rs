//! Connects to a server, detecting its transport and whether it needs the `initialize` handshake.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};
use zmcp_plugin_api::wire;
use zmcp_protocol::{Revision, WebTransport};

use crate::{
    Client, Handler, Options, RequestError, RpcError, ServerInfo, Target,
    message::Outcome,
    peer::Peer,
    transport::{
        Transport, pacing::Pacer, process::ServerProcess, sse, streamable::Streamable, web::Web,
    },
};

/// Some older servers never answer a method that they do not know. After this long, `initialize` is
/// sent as well.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    /// Sends `server/discover`, and then `initialize` unless the server has 2026-07-28.
    Probe,
    /// Sends only `initialize`, for a server that exits or disconnects on an unknown method.
    Handshake,
    Sse,
}

impl Client {
    pub async fn connect(
        target: &Target,
        options: Options,
        handler: Arc<dyn Handler>,
    ) -> Result<Self> {
        let (started, mut first_error) = (tokio::time::Instant::now(), None);
        let remaining = || options.timeout.time.saturating_sub(started.elapsed());
        let late = || RequestError::Lost(options.timeout.error_message());
        for attempt in attempts(target, &options) {
            let opening = Self::open(target, attempt, &options, handler.clone());
            let opened = timeout(remaining(), opening).await;
            let error = match opened.unwrap_or_else(|_| Err(late().into())) {
                Ok(mut client) => {
                    let agreeing = timeout(remaining(), client.negotiate(attempt)).await;
                    match agreeing.unwrap_or_else(|_| Err(late())) {
                        Ok(server) => {
                            client.server = server;
                            return Ok(client);
                        }
                        Err(error) => {
                            let error = client.explain(error).await;
                            client.close().await;
                            error
                        }
                    }
                }
                Err(error) => error,
            };
            if let Some(RequestError::SignInNeeded(_)) = error.downcast_ref() {
                first_error = Some(error);
                break;
            }
            first_error.get_or_insert(error);
            if remaining().is_zero() {
                break;
            }
        }
        let error = first_error.expect("there is at least one attempt");
        Err(match target {
            // The query and the user part may hold secrets.
            Target::Url { url, .. } => error.context(format!(
                "cannot use {}{}",
                url.origin().ascii_serialization(),
                url.path()
            )),
            _ => error,
        })
    }

    /// Opens the transport. Nothing has been agreed with the server yet.
    async fn open(
        target: &Target,
        attempt: Attempt,
        options: &Options,
        handler: Arc<dyn Handler>,
    ) -> Result<Self> {
        let pacer = Pacer::new(options.buffers.clone());
        let (peer, process) = match Web::for_target(target).await? {
            Some(web) if attempt == Attempt::Sse => (sse::open(web, pacer, handler).await?, None),
            Some(web) => {
                let transport = Transport::Streamable(Streamable::new(web));
                (Peer::new(transport, pacer, handler), None)
            }
            None => {
                let (peer, process) = ServerProcess::start(target, pacer, handler).await?;
                (peer, Some(process))
            }
        };
        Ok(Self {
            peer,
            process,
            options: options.clone(),
            server: ServerInfo::default(),
            session: watch::Sender::new(0),
            reopening: tokio::sync::Mutex::default(),
            cancellations: Default::default(),
            mirrors: Default::default(),
        })
    }

    async fn negotiate(&self, attempt: Attempt) -> Result<ServerInfo, RequestError> {
        if attempt != Attempt::Probe {
            return Ok(ServerInfo {
                fails_probe: true,
                ..self.initialize().await?
            });
        }
        let mut probe = pin!(self.discover());
        // Over HTTP, every request gets some answer.
        let wait = self
            .process
            .as_ref()
            .map_or(Duration::MAX, |_| PROBE_TIMEOUT);
        match timeout(wait, &mut probe).await {
            Ok(Ok(Some(server))) => Ok(server),
            Ok(Ok(None)) => self.initialize().await,
            Ok(Err(error)) => Err(error),
            // It may also be just slow to start. If it accepts the handshake, that is what counts.
            Err(_) => match (self.initialize().await, probe.now_or_never()) {
                (Ok(server), probed) => Ok(ServerInfo {
                    fails_probe: probed.is_none(),
                    ..server
                }),
                (Err(_), Some(Ok(Some(server)))) => Ok(server),
                (Err(error), _) => Err(error),
            },
        }
    }

    /// Returns `None` if the server does not have 2026-07-28.
    async fn discover(&self) -> Result<Option<ServerInfo>, RequestError> {
        let has_latest = |revisions: &Value| {
            (revisions.as_array()).is_some_and(|all| all.contains(&json!(Revision::LATEST)))
        };
        let ask = async || self.send(&self.outgoing("server/discover"), false).await;
        self.peer.transport.set_revision(None);
        let outcome = match ask().await {
            // MCP has a client try again with a revision that the error lists.
            Err(RequestError::Rpc(error))
                if error.code == RpcError::UNSUPPORTED_REVISION
                    && has_latest(&error.data["supported"]) =>
            {
                ask().await
            }
            outcome => outcome,
        };
        match read(outcome) {
            Ok(result) => {
                Ok(has_latest(&result["supportedVersions"]).then(|| describe(result, None)))
            }
            Err(RequestError::Rpc(_) | RequestError::Status(_) | RequestError::Malformed) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    async fn initialize(&self) -> Result<ServerInfo, RequestError> {
        let (transport, offered) = (&self.peer.transport, Revision::LATEST_WITH_HANDSHAKE);
        let request = (self.outgoing("initialize"))
            .with("protocolVersion", &offered)
            .with("capabilities", &self.options.capabilities)
            .with("clientInfo", &self.options.client_info());
        let result = read(self.send(&request, true).await).map_err(|error| match error {
            RequestError::Rpc(error) => RequestError::NotSent(format!(
                "the server refused to start a session: {}",
                error.message
            )),
            other => other,
        })?;
        let revision = result["protocolVersion"].as_str().map(str::to_owned);
        let revision = revision.ok_or(RequestError::Malformed)?;
        transport.set_revision(Some(&revision));
        match self
            .peer
            .notify("notifications/initialized", json!({}))
            .await
        {
            // Some stateless servers refuse every notification, and work all the same.
            Ok(()) | Err(RequestError::Rpc(_) | RequestError::Status(_)) => {}
            Err(error) => return Err(error),
        }
        transport.listen(&self.peer).await;
        Ok(describe(result, Some(revision)))
    }

    /// Opens a session in place of the expired one with this number, unless that is done already.
    pub(crate) async fn reopen(&self, expired: u64) -> Result<(), RequestError> {
        let _reopening = self.reopening.lock().await;
        if *self.session.borrow() == expired {
            self.initialize().await?;
            self.session.send_replace(expired + 1);
            // The server may have restarted with different lists.
            self.peer.report(wire::Event::ListsChanged);
        }
        Ok(())
    }
}

fn attempts(target: &Target, options: &Options) -> Vec<Attempt> {
    use Attempt::{Handshake, Probe, Sse};
    match target {
        Target::ThisProgram(_) => vec![Probe],
        Target::Url { url, transport, .. } => match transport {
            Some(WebTransport::Sse) => vec![Sse],
            Some(WebTransport::StreamableHttp) => vec![Probe, Handshake],
            None if url.path().trim_end_matches('/').ends_with("/sse") => vec![Sse, Probe],
            None => vec![Probe, Handshake, Sse],
        },
        _ if options.skips_probe => vec![Handshake, Probe],
        _ => vec![Probe, Handshake],
    }
}

fn read(outcome: Outcome) -> Result<Value, RequestError> {
    serde_json::from_str(outcome?.get()).map_err(|_| RequestError::Malformed)
}

/// `handshake` is the revision that `initialize` agreed on.
fn describe(result: Value, handshake: Option<String>) -> ServerInfo {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let info = (result.get("serverInfo"))
        .unwrap_or(&result["_meta"]["io.modelcontextprotocol/serverInfo"]);
    ServerInfo {
        name: text(&info["name"]).unwrap_or_else(|| "an unnamed server".to_owned()),
        version: text(&info["version"]).unwrap_or_default(),
        has_handshake: handshake.is_some(),
        revision: handshake
            .unwrap_or_else(|| zmcp_protocol::schema::plain(&json!(Revision::LATEST))),
        instructions: text(&result["instructions"]),
        capabilities: result["capabilities"].clone(),
        fails_probe: false,
    }
}
