//! Other MCP servers as backends: upstreams, packages and script plugins.

#[cfg(unix)]
mod confinement;
mod exposure;
mod forwarding;
mod import;
mod oauth;
mod on_demand;
mod packages;
mod questions;
#[cfg(target_os = "linux")]
mod real_packages;
mod scripts;
mod tolerance;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Home, example, serve_routes};

const EVERYTHING: &str = "expose = ['*']\nforward = true";

impl Home {
    /// Returns the start of a table for the plain server, which notes its starts in the file `starts`.
    fn plain_upstream(&self, name: &str) -> String {
        format!(
            "[upstreams.{name}]\ncommand = [{:?}]\nwait_at_start = '60s'\nenv.STARTS = 'starts'",
            example("plain_server")
        )
    }

    /// A home whose upstream `plain` is the plain server, with more keys in its table.
    fn with_plain(keys: &str) -> Self {
        let home = Self::new();
        home.configure(&[&home.plain_upstream("plain"), keys]);
        home
    }

    /// Like [`Home::with_plain`], for a server that gives these results.
    fn with_results(keys: &str, results: Value) -> Self {
        let home = Self::with_plain(&format!("env.RESULTS = 'results'\n{keys}"));
        home.write("results", results.to_string());
        home
    }

    /// The process ids of the plain server's runs so far.
    fn starts(&self) -> Vec<u32> {
        self.recorded("starts")
            .iter()
            .map(|pid| pid.as_u64().unwrap() as u32)
            .collect()
    }

    fn config_text(&self) -> String {
        fs::read_to_string(self.path("zmcp.toml")).unwrap()
    }
}

impl Client {
    fn plain_status(&mut self) -> Value {
        serde_json::from_str(&self.text("status", json!({}))).unwrap()
    }

    /// Sends a request, and returns its response and the notifications that came before it.
    fn with_notifications(&mut self, method: &str, params: Value) -> (Value, Vec<Value>) {
        let (id, mut notifications) = (self.send(method, params), Vec::new());
        loop {
            match self.receive() {
                response if response["id"] == id && response.get("method").is_none() => {
                    return (response, notifications);
                }
                other => notifications.push(other),
            }
        }
    }
}

fn tool(name: &str, input_schema: Value) -> Value {
    json!({ "name": name, "inputSchema": input_schema })
}

/// Answers as the least of servers with the `initialize` handshake, whose one tool returns `text`.
fn minimal_response(request: &Value, text: &str) -> ([(&'static str, &'static str); 1], String) {
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } }),
        "tools/list" => json!({ "tools": [tool("remote", json!({ "type": "object" }))] }),
        _ => json!({ "content": [{ "type": "text", "text": text }] }),
    };
    let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    (
        [("content-type", "application/json")],
        format!("{response:#}"),
    )
}
