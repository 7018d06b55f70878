//! The HTTP transports: Streamable HTTP at `/mcp`, and 2024-11-05's HTTP+SSE at `/sse`.

mod bearer;
mod body;
mod connections;
mod discovery;
mod guard;
mod headers;
mod respond;
mod sessions;
mod sse;
mod stall;
mod streamable;
mod trace;

use std::{io, net::TcpListener, sync::Arc};

use anyhow::{Context, bail};
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    middleware,
    routing::{get, post},
};
use futures_util::future::BoxFuture;
use zmcp_config::{Address, Config};
use zmcp_pipeline::metrics;

use self::{bearer::Bearer, discovery::METADATA_PATH, respond::Refusal};
use crate::{Server, auth::Authenticator};

const METRICS_PATH: &str = "/metrics";

/// What every route shares.
struct Http {
    server: Arc<Server>,
    sessions: sessions::Sessions,
    channels: sse::Channels,
    authenticator: Authenticator,
}

pub fn bind(Address(address): Address, config: &Config) -> anyhow::Result<TcpListener> {
    if !Address(address).is_loopback() && !config.auth.is_required() {
        bail!(
            "refusing to listen on {address}: no authentication is configured, so anyone who can \
             reach it could call your tools; listen on 127.0.0.1, or add [[auth.tokens]] or [auth.jwt] to zmcp.toml"
        );
    }
    connections::listen(address).with_context(|| format!("cannot listen on {address}"))
}

/// Returns once the server has closed and every request is answered.
pub fn serve(server: &Arc<Server>, listener: TcpListener) -> BoxFuture<'_, io::Result<()>> {
    // Boxed for the same reason as `stdio::serve`.
    Box::pin(serve_routes(server, listener))
}

async fn serve_routes(server: &Arc<Server>, listener: TcpListener) -> io::Result<()> {
    let address = listener.local_addr()?;
    tracing::info!("listening on http://{address}/mcp");
    let not_found = async || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "MCP is served at /mcp, and at /sse for older clients",
        )
    };
    let scrape = async |_: Bearer| {
        (
            [(header::CONTENT_TYPE, metrics::CONTENT_TYPE)],
            metrics::render(),
        )
    };
    let routes = guarded(
        mcp_routes()
            .route(METRICS_PATH, get(scrape))
            .fallback(not_found),
        server,
    );
    // An orchestrator's probe has no token, and names the pod's address as its host.
    let health = get(
        async |State(server): State<Arc<Server>>, headers: HeaderMap| {
            guard::check_origin(&headers, &server.catalog().config.server).map(|()| "ok\n")
        },
    );
    connections::serve(
        listener,
        routes.route("/healthz", health.with_state(server.clone())),
        server,
    )
    .await?;
    // A call in an older revision keeps running after its connection closes.
    server.finished().await;
    Ok(())
}

pub fn router(server: &Arc<Server>) -> Router {
    guarded(mcp_routes(), server)
}

fn mcp_routes() -> Router<Arc<Http>> {
    // axum would answer HEAD as GET, which takes over a session's stream.
    let mcp = post(streamable::post)
        .get(streamable::get)
        .head(async || StatusCode::METHOD_NOT_ALLOWED)
        .delete(streamable::delete);
    // Serve the trailing-slash paths directly: a redirect may lose the body or the credentials.
    Router::new()
        .route("/mcp", mcp.clone())
        .route("/mcp/", mcp)
        .route("/sse", get(sse::open))
        .route("/sse/", get(sse::open))
        .route(sse::MESSAGE_PATH, post(sse::post))
        .route(METADATA_PATH, get(discovery::metadata))
        .route(&format!("{METADATA_PATH}/mcp"), get(discovery::metadata))
        .route(&format!("{METADATA_PATH}/sse"), get(discovery::metadata))
}

fn guarded(routes: Router<Arc<Http>>, server: &Arc<Server>) -> Router {
    let http = Arc::new(Http {
        server: server.clone(),
        sessions: Default::default(),
        channels: Default::default(),
        authenticator: Default::default(),
    });
    let mut routes = routes.layer(middleware::from_fn_with_state(server.clone(), guard::check));
    if tracing::enabled!(tracing::Level::DEBUG) {
        routes = routes.layer(middleware::from_fn(respond::log_refusal));
    }
    if let Some(trace) = &server.trace {
        routes = routes.layer(middleware::from_fn_with_state(trace.clone(), trace::record));
    }
    routes.with_state(http)
}
