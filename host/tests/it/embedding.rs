//! The builder, through `examples/embedded.rs`.

use std::process::Command;

use serde_json::json;

use crate::support::{Client, Home, HttpServer, Ran, assert_mentions, example, names};

fn embedded(home: &Home) -> Command {
    let mut command = home.desktop_command(example("embedded"));
    command
        .arg(home.path("plugins"))
        .env("ZMCP_HOME", home.path(""));
    command
}

#[test]
fn linked_tools_are_served_beside_plugins_and_nothing_comes_from_the_home() {
    let home = Home::with(&["hello"]);
    home.write("prompts/a.md", "A prompt.")
        .write("zmcp.toml", "not toml");
    let mut client = Client::start(&mut embedded(&home), "2025-11-25");
    let info = client.initialize("2025-11-25")["serverInfo"].take();
    assert_eq!(info, json!({ "name": "calculator", "version": "1.2.3" }));
    assert_eq!(
        names(&client.list("tools")),
        ["add", "double", "echo", "get_server_time", "say_hello"]
    );
    assert_eq!(client.list("prompts"), json!([]));

    assert_mentions(
        &client.error("double", json!({ "number": i32::MAX })),
        &["too large"],
    );
    assert_mentions(
        &client.error("double", json!({})),
        &["`number` is required"],
    );
    assert_eq!(client.text("double", json!({ "number": 21 })), "42");
    assert_eq!(client.text("echo", json!({ "message": "hi" })), "hi");
    client.finish();
}

#[test]
fn the_router_serves_both_transports_under_a_path_of_the_programs_own() {
    let home = Home::with(&["hello"]);
    let server = HttpServer::start(embedded(&home).arg("127.0.0.1:0"));
    for path in ["ai/mcp", "ai/sse"] {
        let url = format!("http://{}/{path}", server.address);
        let ran = Ran::of(
            home.command()
                .args(["call", "double", "number=4", "--url", &url]),
            "",
        );
        assert_eq!(ran.output(), "8\n");
    }
    let get = |path| {
        server
            .draft(reqwest::Method::GET, path)
            .header("host", "other.example.test")
            .send()
    };
    assert_eq!(get("/").line().unwrap(), "Hello");
    assert_eq!(get("/ai/mcp").status, 403);
}

#[test]
fn a_resolver_injects_a_policy_sees_the_raw_call_and_a_sink_hears_of_both() {
    let home = Home::new();
    let tool = "[tools.double_me]\nfrom = 'calculator.double'\ninject.number = 'name_length'";
    for (auth, expected, code) in [
        ("auth.local.id = 'four'", "8", "None"),
        (
            "auth.local.id = 'thirteen-long'",
            "is unlucky",
            "denied_by_policy",
        ),
        ("", "refused", "missing_identity"),
    ] {
        home.write("calculator.toml", format!("{auth}\n{tool}"));
        let mut client = Client::start(&mut embedded(&home), "2025-11-25");
        assert_eq!(names(&client.list("tools")), ["double_me"]);
        assert_mentions(
            &crate::support::text(&client.call("double_me", json!({}))),
            &[expected],
        );
        assert_mentions(&client.finish(), &["raw_tool: Some(\"double\")", code]);
    }
}
