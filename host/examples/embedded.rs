//! A server of your own: one tool that is linked in, and a folder of plugins.
//!
//! `embedded PLUGINS_DIR` serves stdio, and `embedded PLUGINS_DIR ADDRESS` serves MCP at
//! `/ai/mcp`, beside a route of its own. It reads `calculator.toml` beside that folder, if it is there.

use std::path::PathBuf;

use axum::{Router, routing::get};
use zmcp_plugin_api::{Context, tool, tools};

/// Doubles a number.
#[tool(read_only)]
fn double(number: i32, context: &Context) -> i32 {
    context.progress(1.0, Some(1.0), "doubling");
    number.checked_mul(2).expect("the number is too large")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Plugins run in this program, started again.
    zmcp::serve_as_worker_if_asked();

    let mut arguments = std::env::args().skip(1);
    let plugins = PathBuf::from(arguments.next().ok_or("name a folder of plugins")?);
    let mut server = zmcp::Builder::new("calculator", "1.2.3")
        .tools(tools![double])
        .plugins(&plugins)
        // For `inject = { number = "name_length" }` in a virtual tool.
        .resolver("name_length", async |caller| Some(caller?.id.len().into()))
        .policy(async |call| {
            if call.arguments["number"] == 13 {
                Err("13 is unlucky".to_owned())
            } else {
                Ok(())
            }
        })
        .audit(|event| eprintln!("{event:?}"));
    if let Some(config) =
        Some(plugins.with_file_name("calculator.toml")).filter(|config| config.exists())
    {
        server = server.config(config);
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let Some(address) = arguments.next() else {
            return Ok(server.serve_stdio().await?);
        };
        let routes = Router::new()
            .route("/", get(async || "Hello"))
            .nest("/ai", server.into_router().await?);
        let listener = tokio::net::TcpListener::bind(address).await?;
        eprintln!("listening on http://{}/ai/mcp", listener.local_addr()?);
        Ok(axum::serve(listener, routes).await?)
    })
}
