//! An echo server on the official Rust SDK, tuned for speed. It serves stdio, or with a port as its
//! argument, Streamable HTTP on loopback.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::serve::ListenerExt;
use rmcp::{
    ServerHandler, ServiceExt,
    handler::server::{router::tool::ToolRouter, wrapper::Parameters},
    schemars, tool, tool_handler, tool_router,
    transport::{
        io::stdio_pipes,
        streamable_http_server::{
            StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
        },
    },
};

/// The same allocator as zmcp, so that the comparison is fair.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Args {
    message: String,
}

struct Echo;

/// Built once: the macro's default rebuilds the router on every call.
static ROUTER: LazyLock<ToolRouter<Echo>> = LazyLock::new(Echo::tool_router);

#[tool_router]
impl Echo {
    #[tool(description = "Echo the message")]
    async fn echo(&self, Parameters(args): Parameters<Args>) -> String {
        args.message
    }
}

#[tool_handler(router = ROUTER)]
impl ServerHandler for Echo {}

async fn run() -> Result<(), Box<dyn std::error::Error>> {
    let Some(port) = std::env::args().nth(1) else {
        Echo.serve(stdio_pipes()).await?.waiting().await?;
        return Ok(());
    };
    let mut config = StreamableHttpServerConfig::default();
    config.json_response = true;
    config.sse_retry = None;
    config.legacy_session_mode = true;
    let mut sessions = LocalSessionManager::default();
    // By default a session keeps finished calls for 60 s and scans them all on every event.
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    sessions.session_config.sse_retry = None;
    sessions.session_config.channel_capacity = 64;
    let service = StreamableHttpService::new(|| Ok(Echo), Arc::new(sessions), config);
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port.parse::<u16>()?))
        .await?
        .tap_io(|tcp| drop(tcp.set_nodelay(true)));
    Ok(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run())
}
