//! The builder, through `examples/embedded.rs`.

use std::{collections::BTreeSet, process::Command};

use serde_json::json;

use crate::support::{
    Client, Home, HttpServer, LATEST, OutsideCrate, Ran, assert_hides, assert_mentions, built,
    example, names, repository,
};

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

/// Panics inside the host, as a bug would, at the line that it logs when a call ends.
/// An embedding program's subscriber runs on the request's own stack.
struct PanickingLog;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for PanickingLog {
    fn on_event(&self, event: &tracing::Event, _: tracing_subscriber::layer::Context<S>) {
        assert!(
            !event
                .metadata()
                .target()
                .starts_with("zmcp_pipeline::audit"),
            "on purpose"
        );
    }
}

#[tokio::test]
async fn a_request_whose_handling_panics_is_answered() {
    use tower::ServiceExt;
    use tracing_subscriber::prelude::*;

    let _log = tracing::subscriber::set_default(tracing_subscriber::registry().with(PanickingLog));
    let router = zmcp::Builder::new("test", "0").into_router().await.unwrap();
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": LATEST, "io.modelcontextprotocol/clientCapabilities": {} });
    let call = crate::support::http::request("tools/call", json!({ "name": "any", "_meta": meta }));
    let request = axum::http::Request::post("/mcp")
        .header("host", "localhost")
        .header("mcp-protocol-version", LATEST)
        .header("mcp-method", "tools/call")
        .header("mcp-name", "any")
        .body(call.to_string());
    let response = router.oneshot(request.unwrap()).await.unwrap();
    let body = axum::body::to_bytes(response.into_body(), 1 << 16)
        .await
        .unwrap();
    let reply: serde_json::Value = serde_json::from_slice(&body).unwrap();
    // Only the server, which every transport goes through, knows the id.
    assert_eq!([&reply["id"], &reply["error"]["code"]], [1, -32603]);
}

#[test]
#[ignore = "it builds zmcp again with other features; .ci/run runs it"]
fn the_manuals_example_works_and_compiles_at_most_200_crates() {
    let page = std::fs::read_to_string(repository().join("docs/embedding.md")).unwrap();
    let block = |language| {
        page.split(&format!("```{language}\n"))
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    };
    let program =
        OutsideCrate::new(&block("toml").replace("../zmcp", repository().to_str().unwrap()));
    program.write("src/main.rs", block("rust"));
    program.build(&[]);

    let tree = program
        .cargo(&["tree", "--prefix=none", "--edges=normal,build"])
        .stdout;
    let tree = String::from_utf8(tree).unwrap();
    let crates: BTreeSet<&str> = tree
        .lines()
        .filter_map(|line| line.split(" (").next())
        .collect();
    assert!((100..=200).contains(&crates.len()), "{crates:?}");
    assert_hides(&tree, &["clap", "rustyline", "zmcp-client"]);

    let home = Home::with(&["hello"]);
    let mut command = home.desktop_command(built("hello").with_file_name("calculator"));
    let mut client = Client::start(command.current_dir(home.path("")), LATEST);
    assert_eq!(client.text("double", json!({ "number": 21 })), "42");
    assert_mentions(
        &client.error("double", json!({ "number": 13 })),
        &["unlucky"],
    );
    assert_eq!(client.text("echo", json!({ "message": "hi" })), "hi");
}
