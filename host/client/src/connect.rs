//! Connects to a server, detecting its transport and whether it needs the `initialize` handshake.

use anyhow::{Result, anyhow};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use rmcp::{
    ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::ProtocolVersion,
    service::{ClientInitializeError, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use zmcp_common::web::http_client;
use zmcp_protocol::WebTransport;

use super::{
    Client, Options, Target,
    handler::Handler,
    pacing::Pacer,
    process::{self, ServerProcess},
    relay::ProgressInterceptor,
    sse,
    streamable::{self, PacedClient},
};

type Service = RunningService<RoleClient, Handler>;

#[derive(Clone, Copy, PartialEq)]
enum ConnectMethod {
    /// Send `server/discover`, and fall back to `initialize` if the server answers with an error.
    Probe,
    /// Send `initialize` first, for an older server that exits or disconnects on an unknown method.
    Handshake,
    Sse,
}

impl Client {
    pub fn connect(target: &Target, options: Options) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let methods: &[ConnectMethod] = match target {
                Target::ThisProgram(_) => &[ConnectMethod::Probe],
                Target::Url {
                    transport: Some(WebTransport::Sse),
                    ..
                } => &[ConnectMethod::Sse],
                Target::Url {
                    url,
                    transport: None,
                    ..
                } if url.path().trim_end_matches('/').ends_with("/sse") => {
                    &[ConnectMethod::Sse, ConnectMethod::Probe]
                }
                Target::Url {
                    transport: None, ..
                } => &[
                    ConnectMethod::Probe,
                    ConnectMethod::Handshake,
                    ConnectMethod::Sse,
                ],
                _ => &[ConnectMethod::Probe, ConnectMethod::Handshake],
            };
            let ((handler, events), time_limit) = (Handler::new(&options), options.timeout);
            let (started, mut first_error) = (tokio::time::Instant::now(), None);
            for &method in methods {
                if options.skips_probe && method == ConnectMethod::Probe {
                    continue;
                }
                let (mut process, closed) = (None, CancellationToken::new());
                let opening = open(
                    target,
                    Attempt {
                        method,
                        handler: handler.clone(),
                        closed: closed.clone(),
                    },
                    Pacer::new(options.buffers.clone()),
                    &mut process,
                );
                let (reason, is_final) =
                    match timeout(time_limit.time.saturating_sub(started.elapsed()), opening).await
                    {
                        Ok(Ok(service)) => {
                            // No cache is needed: a list is requested only when it may have changed.
                            service
                                .set_response_cache_config(ClientCacheConfig::disabled())
                                .await;
                            return Ok(Self {
                                service,
                                process,
                                events: events.into(),
                                timeout: time_limit,
                                closed,
                            });
                        }
                        Ok(Err(error)) => (format!("{error:#}"), false),
                        Err(_) => (time_limit.error_message(), true),
                    };
                first_error
                    .get_or_insert(process::with_diagnostics(process.as_ref(), reason).await);
                if let Some(process) = process {
                    process.end().await;
                }
                if is_final {
                    break;
                }
            }
            let error = first_error.unwrap_or_else(|| anyhow!("there is no way to connect"));
            Err(match target {
                // The query and the user part may hold secrets.
                Target::Url { url, .. } => error.context(format!(
                    "cannot use {}{}",
                    url.origin().ascii_serialization(),
                    url.path()
                )),
                _ => error,
            })
        })
    }
}

/// One attempt to start a session.
struct Attempt {
    method: ConnectMethod,
    handler: Handler,
    closed: CancellationToken,
}

async fn open(
    target: &Target,
    attempt: Attempt,
    pacer: Pacer,
    process: &mut Option<ServerProcess>,
) -> Result<Service> {
    let (started, transport) = match target {
        Target::ThisProgram(arguments) => {
            ServerProcess::start_this_program(arguments, pacer).await?
        }
        Target::Command(command) => ServerProcess::start(command, None, pacer).await?,
        Target::Bare {
            command,
            env,
            folder,
        } => ServerProcess::start(command, Some((env, folder)), pacer).await?,
        Target::Url {
            url,
            headers,
            cookies,
            ..
        } => {
            let http = http_client(url, headers.clone(), cookies.clone()).await?;
            if attempt.method == ConnectMethod::Sse {
                return start(sse::open(http, url, pacer).await?, attempt).await;
            }
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            // The server enforces its own limits. A lower limit here would queue quick calls behind
            // slow ones.
            config.max_concurrent_requests = 1 << 16;
            return start(
                StreamableHttpClientTransport::with_client(PacedClient { http, pacer }, config),
                attempt,
            )
            .await;
        }
    };
    *process = Some(started);
    start(transport, attempt).await
}

/// Boxed, since the compiler cannot otherwise see that the future is `Send`.
fn start<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    Attempt {
        method,
        handler,
        closed,
    }: Attempt,
) -> BoxFuture<'static, Result<Service>> {
    let lifecycle = match method {
        ConnectMethod::Probe => ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        },
        ConnectMethod::Handshake | ConnectMethod::Sse => ClientLifecycleMode::Initialize,
    };
    handler
        .serve_with_lifecycle(
            ProgressInterceptor::new(transport.into_transport(), closed),
            lifecycle,
        )
        .map_err(|error| anyhow!(describe(error)))
        .boxed()
}

fn describe(error: ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => describe(*fallback),
        ClientInitializeError::ConnectionClosed(_) => "the server closed the connection".to_owned(),
        ClientInitializeError::TransportError { error, .. } => streamable::describe(&error),
        ClientInitializeError::JsonRpcError(error) => {
            format!("the server refused to start a session: {}", error.message)
        }
        other => other.to_string(),
    }
}
