//! Sets up the recording upstream, and reads what it and the audit log have recorded.

use std::fs;

use serde_json::Value;

use super::{Client, Home, HttpServer, eventually, example, names};

/// Two callers over HTTP, of whom only the first is an admin, and a third over stdio.
pub const CALLERS: &str = r#"
    [[auth.tokens]]
    token = "token-of-a"
    id = "user-a"
    tenant = "tenant-a"
    scopes = ["orders:read", "admin"]
    [[auth.tokens]]
    token = "token-of-b"
    id = "user-b"
    scopes = ["orders:read"]
    [auth.local]
    id = "user-local"
    scopes = ["orders:read"]
"#;

pub const MY_ORDERS: &str = r#"
    [tools.get_my_orders]
    from = "orders.getOrdersByUserId"
    rename = { status = "orderStatus" }
    inject = { userId = "caller.id" }
    fixed = { includeDeleted = false }
    read_only = true
    scopes = ["orders:read"]
"#;

impl Home {
    /// Returns the start of a config table for a stdio upstream that records to a file named
    /// `name`.
    pub fn stdio_upstream(&self, name: &str, era: &str) -> String {
        format!(
            "[upstreams.{name}]\ncommand = [{:?}, '{name}', '{era}']\nwait_at_start = '60s'\n",
            example("backend")
        )
    }

    pub fn http_backend(&self, name: &str, era: &str, address: &str) -> HttpServer {
        HttpServer::start(
            self.desktop_command(example("backend"))
                .arg(self.path(name))
                .args([era, address]),
        )
    }

    pub fn configure(&self, tables: &[&str]) -> &Self {
        self.replace(self.path("zmcp.toml"), tables.join("\n"));
        self
    }

    /// Edits the config of a running server, and waits until the edit is in force.
    #[track_caller]
    pub fn edit(&self, server: &Client, tables: &[&str]) {
        let reloads = || {
            server
                .wait_for_log("ready")
                .matches("the config is reloaded")
                .count()
        };
        let before = reloads();
        self.configure(tables);
        eventually("the config is reloaded", || reloads() > before);
    }

    /// Parses the complete lines of a JSON Lines file.
    pub fn recorded(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Client {
    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        names(&self.list("tools"))
            .into_iter()
            .map(Into::into)
            .collect()
    }

    #[track_caller]
    pub fn wait_for_tools(&mut self, expected: &[&str]) {
        eventually(&format!("the tools are {expected:?}"), || {
            names(&self.list("tools")) == expected
        });
    }
}

#[track_caller]
pub fn assert_hides(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(
            !text.to_lowercase().contains(&part.to_lowercase()),
            "`{part}` is in:\n{text}"
        );
    }
}
