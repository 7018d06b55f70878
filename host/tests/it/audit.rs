//! What an operator can see: the audit log, the metrics and the JSON log.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    CALLERS, Client, Home, LATEST, MY_ORDERS, assert_hides, assert_mentions, eventually,
};

#[test]
fn each_call_and_refusal_gets_one_line_with_names_and_no_values() {
    let home = Home::new();
    let broken = "[tools.broken]\nfrom = 'nowhere.tool'\n[audit]\nfile = 'resources/audit.jsonl'";
    let server = home
        .configure(&[
            &home.stdio_upstream("orders", "new"),
            CALLERS,
            MY_ORDERS,
            broken,
        ])
        .serve_http();
    let a = server.with_token("token-of-a");
    for arguments in [
        json!({ "status": "a-value" }),
        json!({ "status": "fail" }),
        json!({ "userId": "a-value" }),
        json!({}),
    ] {
        a.call("get_my_orders", arguments).send().json(200);
    }
    a.call("none", json!({})).send().json(200);
    server
        .with_token("a-value")
        .call("get_my_orders", json!({}))
        .send()
        .json(401);
    let mut lines = home.recorded("resources/audit.jsonl");
    assert_hides(&json!(lines).to_string(), &["a-value", "token-of-a"]);
    assert_mentions(
        lines.remove(0)["message"].as_str().unwrap(),
        &["`broken` is withdrawn"],
    );
    assert_eq!(lines.pop().unwrap()["event"], "unauthenticated");
    let ends: Vec<Value> = lines
        .iter()
        .map(|line| json!([line["outcome"], line["error_code"]]))
        .collect();
    let refused = |code| json!(["refused", code]);
    assert_eq!(
        ends,
        [
            json!(["ok", null]),
            json!(["error", "tool_error"]),
            refused("forbidden_argument"),
            refused("invalid_arguments"),
            refused("unknown_tool")
        ]
    );
    let first = lines[0].as_object_mut().unwrap();
    assert!(
        humantime::parse_rfc3339(first.remove("time").unwrap().as_str().unwrap()).is_ok()
            && first.remove("duration_ms").unwrap().is_f64()
    );
    let expected = json!({
        "event": "call", "caller": "user-a", "tenant": "tenant-a", "tool": "get_my_orders", "source": "orders",
        "raw_tool": "getOrdersByUserId", "injected": ["userId"], "outcome": "ok", "error_code": null,
    });
    assert_eq!(lines[0], expected);
    assert_eq!(
        a.stateless("resources/list", json!({})).send().json(200)["result"]["resources"],
        json!([])
    );
}

#[test]
fn a_call_does_not_run_while_its_line_cannot_be_written() {
    let home = Home::new();
    let serve = |file: &str| {
        home.configure(&[
            &home.stdio_upstream("orders", "new"),
            CALLERS,
            MY_ORDERS,
            &format!("[audit]\nfile = '{file}'"),
        ])
        .serve()
    };
    for file in ["/dev/full", "/dev/stdout", "logs/audit.jsonl"] {
        assert_mentions(
            &serve(file).error("get_my_orders", json!({ "status": "open" })),
            &["audit log"],
        );
    }
    let mut client = serve("logs/audit.jsonl");
    client.error("get_my_orders", json!({ "status": "open" }));
    assert_eq!(home.recorded("orders").len(), 0);
    fs::create_dir(home.path("logs")).unwrap();
    let id = client.send_call("get_my_orders", json!({ "status": "slow" }));
    eventually("it runs", || home.recorded("orders").len() == 1);
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("both are recorded", || {
        home.recorded("logs/audit.jsonl").len() == 2
    });
    let lines = home.recorded("logs/audit.jsonl");
    assert_eq!(
        [&lines[0]["error_code"], &lines[1]["outcome"]],
        ["audit_unavailable", "cancelled"]
    );
}

#[test]
fn metrics_count_calls_errors_and_restarts() {
    let home = Home::with(&["faulty"]);
    let server = home.serve_http();
    for (tool, arguments) in [
        ("fail", json!({ "how": "abort" })),
        ("status", json!({})),
        ("status", json!({})),
        ("invented", json!({})),
    ] {
        server.call(tool, arguments).send().json(200);
    }
    let metrics = server.draft(Method::GET, "/metrics").send().text();
    assert_mentions(
        &metrics,
        &[
            "zmcp_tool_calls_total{tool=\"status\"} 2\n",
            "zmcp_tool_errors_total{tool=\"fail\",code=\"source_failed\"} 1\n",
            "zmcp_tool_duration_seconds_count{tool=\"status\"} 2\n",
            "zmcp_worker_restarts_total{plugin=\"faulty\"} 1\n",
        ],
    );
    assert_hides(&metrics, &["invented"]);
}

#[test]
fn the_log_can_be_json() {
    let home = Home::with(&["faulty"]);
    let mut client = Client::start(home.command().env("ZMCP_LOG_FORMAT", "json"), LATEST);
    client.status();
    client.wait_for_log("constructed");
    let lines: Vec<Value> = client
        .finish()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .any(|line| line["level"] == "INFO" && line["message"] == "[faulty] constructed")
    );
}

#[test]
fn a_call_that_may_write_is_in_the_log_even_if_the_server_is_killed_during_it() {
    let home = Home::with(&["faulty", "hello"]);
    let mut client = home
        .configure(&[CALLERS, "[audit]\nfile = 'audit.jsonl'"])
        .serve();
    client.text("echo", json!({ "message": "read-only" }));
    client.error("status", json!({ "invalid": 1 }));
    client.status();
    home.hold(&mut client, "a-value");
    client.child.kill().unwrap();
    let lines = home.recorded("audit.jsonl");
    let events: Vec<Value> = lines
        .iter()
        .map(|line| json!([line["event"], line["tool"]]))
        .collect();
    assert_eq!(
        json!(events),
        json!([
            ["call", "echo"],
            ["call", "status"],
            ["start", "status"],
            ["call", "status"],
            ["start", "hold"]
        ])
    );
    assert!(
        lines[2]["call_id"] == lines[3]["call_id"] && lines[3]["call_id"] != lines[4]["call_id"]
    );
    assert_eq!(
        [&lines[4]["caller"], &lines[4]["source"]],
        ["user-local", "faulty"]
    );
    assert_hides(&json!(lines).to_string(), &["a-value"]);
}
