//! `tools_from` and `on_stop`.

use std::fs;

use serde_json::json;

use crate::support::{Home, assert_mentions, eventually, text};

impl Home {
    /// The bridge plugin, whose folder has the table `orders`. `more` adds to its settings.
    pub fn with_bridge(more: &str) -> Self {
        let home = Self::with(&["bridge"]);
        home.write("tables/orders", "3 orders")
            .configure_bridge(more);
        home
    }

    fn configure_bridge(&self, more: &str) {
        self.replace(
            self.path("zmcp.toml"),
            format!("[plugins.bridge.settings]\nfolder = 'tables'\n{more}"),
        );
    }
}

#[test]
fn the_first_list_has_the_tools_from_the_settings_without_their_secrets() {
    let home = Home::with_bridge("token = 'a-very-private-key'");
    let mut client = home.serve();
    assert_eq!(
        client.listed("tools", "orders")["description"],
        "Uses [hidden]."
    );
    assert_eq!(client.text("orders", json!({})), "3 orders");
    // A client may call what it remembers, before it lists.
    assert_eq!(
        Home::with_bridge("").serve().text("orders", json!({})),
        "3 orders"
    );

    home.write("tables/refunds", "none");
    assert_mentions(&home.run(&["list"]).output(), &["refunds"]);
    client.text("relist", json!({}));
    eventually("the new table is listed", || {
        client.tools().contains(&"refunds".into())
    });
    assert_eq!(client.text("refunds", json!({})), "none");
}

#[test]
fn new_settings_give_new_tools() {
    let home = Home::with_bridge("");
    let mut client = home.serve();
    client.listed("tools", "orders");
    home.write("others/users", "").replace(
        home.path("zmcp.toml"),
        "[plugins.bridge.settings]\nfolder = 'others'",
    );
    eventually("the tools are replaced", || {
        let tools = client.tools();
        tools.contains(&"users".into()) && !tools.contains(&"orders".into())
    });
}

#[test]
fn a_failure_to_list_is_reported_and_retried_while_the_cached_tools_stay() {
    let home = Home::with_bridge("");
    home.check_expecting(0);
    fs::rename(home.path("tables"), home.path("away")).unwrap();
    assert_mentions(
        &home.run(&["check"]).stdout,
        &["it cannot list its tools: "],
    );
    assert_eq!(home.inventory()["bridge"]["state"], "broken");

    let mut client = home.serve();
    client.listed("tools", "orders");
    assert_mentions(
        &client.error("increment", json!({})),
        &["cannot list its tools"],
    );
    home.write("away/refunds", "");
    fs::rename(home.path("away"), home.path("tables")).unwrap();
    eventually("it has listed again", || {
        client.tools().contains(&"refunds".into())
    });
}

#[test]
fn what_a_worker_flushes_at_a_reload_or_a_shutdown_is_there_for_the_next() {
    for programs in [false, true] {
        let settings =
            |delay| format!("flush_ms = {delay}\n[plugins.bridge]\nprograms = {programs}");
        let home = Home::with_bridge(&settings(500));
        let mut client = home.serve();
        assert_eq!(client.text("increment", json!({})), "1");
        home.configure_bridge(&settings(501));
        client.wait_for_log("is reloaded");
        eventually("the new settings are in force", || {
            client.tools().contains(&"orders".into())
        });
        assert_eq!(client.text("increment", json!({})), "2");
        client.finish();
        assert_eq!(home.run(&["call", "increment"]).output(), "3\n");
        assert_eq!(fs::read_to_string(home.data("bridge/count")).unwrap(), "3");
    }
}

#[test]
fn a_call_that_outlasts_two_reloads_loses_nothing_that_a_worker_flushes() {
    let home = Home::with_bridge("");
    let mut client = home.serve();
    assert_eq!(client.text("increment", json!({})), "1");
    client.send_call("hold", json!({}));
    client.wait_for_log("holding");
    let calls = ["second", "third"].map(|table| {
        home.write(&format!("{table}/{table}"), "").replace(
            home.path("zmcp.toml"),
            format!("[plugins.bridge.settings]\nfolder = '{table}'"),
        );
        eventually("the new settings are in force", || {
            client.tools().contains(&table.into())
        });
        let id = client.send_call("increment", json!({}));
        client.wait_for_log("waits for its previous worker");
        id
    });
    fs::write(home.data("bridge/go"), "").unwrap();
    let mut counts = Vec::new();
    while counts.len() < calls.len() {
        let message = client.receive();
        if calls.contains(&message["id"]) {
            counts.push(text(&message["result"]));
        }
    }
    assert_eq!(counts, ["2", "3"]);
    client.finish();
    assert_eq!(fs::read_to_string(home.data("bridge/count")).unwrap(), "3");
}

#[test]
fn a_flush_that_hangs_is_ended() {
    let home = Home::with_bridge("flush_ms = 600000");
    assert_mentions(
        &home.run(&["call", "increment"]).stderr,
        &["ERROR [bridge] it did not stop within 2s"],
    );
    assert!(!home.data("bridge/count").exists());
}
