//! The apps extension. `tests/apps` shows a view in a browser.

use serde_json::{Value, json};

use crate::support::{Home, LATEST, REVISIONS, assert_mentions, eventually, names};

const VIEW: &str = "ui://chart/bar_chart.html";

fn with_apps() -> Value {
    json!({ "extensions": { "io.modelcontextprotocol/ui": { "mimeTypes": ["text/html;profile=mcp-app"] } } })
}

fn upstream(name: &str, address: &str, keys: &str) -> String {
    format!("[upstreams.{name}]\nurl = 'http://{address}/mcp'\nwait_at_start = '60s'\n{keys}")
}

#[test]
fn a_tool_names_its_view_and_that_is_a_resource() {
    let home = Home::with(&["chart"]);
    for revision in REVISIONS {
        let mut client = home.serve_in(revision);
        assert_eq!(
            client.listed("tools", "bar_chart")["_meta"],
            json!({ "ui": { "resourceUri": VIEW } })
        );
        let view = client.read(VIEW).unwrap();
        assert_eq!(view["mimeType"], "text/html;profile=mcp-app");
        assert_eq!(
            view["text"],
            include_str!("../../../plugins/examples/chart/src/chart.html")
        );
    }
}

#[test]
fn a_tool_for_views_is_listed_only_to_a_client_that_has_views() {
    let home = Home::with(&["jobs"]);
    let server = home.serve_http();
    let mut padded = with_apps();
    padded["experimental"] = json!({ "padding": { "text": "x".repeat(2000) } });
    for (capabilities, is_listed) in [(json!({}), false), (with_apps(), true), (padded, true)] {
        let listed = server
            .session("2025-11-25", capabilities)
            .request("tools/list", json!({}))
            .json(200);
        assert_eq!(
            names(&listed["result"]["tools"]).contains(&"refresh"),
            is_listed
        );
    }
}

#[test]
fn an_upstreams_view_is_served_with_its_tool_and_only_then() {
    let (home, remote) = (Home::new(), Home::with(&["chart", "jobs"]));
    let server = remote.serve_http();
    for (exposed, is_served) in [("bar_chart", true), ("filler", false)] {
        let keys = format!("expose = ['{exposed}', 'refresh']\nforward = false");
        let mut client = home
            .configure(&[&upstream("remote", &server.address, &keys)])
            .serve_in(LATEST);
        client.capabilities = with_apps();
        client.wait_for_tools(&[exposed, "refresh"]);
        assert_eq!(client.read(VIEW).is_ok(), is_served);
    }
}

#[test]
fn no_other_backend_supplies_a_tools_view() {
    let (home, remote) = (Home::with(&["chart"]), Home::with(&["chart"]));
    let server = remote.serve_http();
    let keys = "expose = ['*']\nforward = false\nprefix = 'remote'";
    let mut client = home
        .configure(&[&upstream("remote", &server.address, keys)])
        .serve();
    eventually("both are served", || client.tools().len() == 2);
    assert_eq!(
        client.listed("tools", "bar_chart")["_meta"]["ui"]["resourceUri"],
        VIEW
    );
    assert_eq!(
        client.listed("tools", "remote_bar_chart")["_meta"],
        json!({ "ui": {} })
    );
    assert_mentions(
        &home.check_expecting(1),
        &["`remote_bar_chart` is served without its view"],
    );
}
