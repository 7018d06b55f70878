//! The process: its streams, its log, and how it ends.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::json;

use crate::support::{
    Client, Home, LATEST, assert_mentions, descendants, eventually, is_running, text,
};

#[test]
fn what_a_plugin_prints_reaches_the_log_and_never_stdout() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    for _ in 0..20 {
        client.send_call("noisy", json!({}));
    }
    for _ in 0..20 {
        assert_eq!(text(&client.receive()["result"]), "stdin held 0 bytes");
    }
    let log = client.finish();
    assert_mentions(
        &log,
        &[
            "[sampler] noise from the plugin \\u{1b}[31m",
            "[sampler] noise from a child",
        ],
    );
    assert!(!log.contains('\x1b'));
}

#[test]
fn the_log_holds_no_argument_value() {
    let home = Home::with(&["hello", "sampler"]);
    let mut client = Client::start(home.command().env("ZMCP_LOG", "trace"), LATEST);
    client.text("echo", json!({ "message": "hunter2" }));
    client.error("add", json!({ "a": "hunter2", "b": 1 }));
    client.error("say_hello", json!({ "name": "x", "language": "hunter2" }));
    client.error("panic_with", json!({ "message": "hunter2" }));
    let log = client.finish();
    assert_mentions(
        &log,
        &[
            "`echo` ended as Ok",
            "`add` ended as Refused",
            "panicked at",
        ],
    );
    assert!(!log.contains("hunter2"), "{log}");
}

#[test]
fn piped_requests_are_all_answered_before_exit() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    let params = json!({ "name": "nap", "arguments": { "milliseconds": 100 } });
    let lines: Vec<String> = (0..50)
        .map(|_| client.message("tools/call", params.clone()).to_string())
        .collect();
    client.send_bytes(lines.join("\n").as_bytes());
    client.close_stdin();
    let replies: Vec<_> = (0..50).map(|_| client.receive()).collect();
    assert!(
        replies
            .iter()
            .all(|reply| text(&reply["result"]) == "cancelled: false")
    );
    assert!((1..=50).all(|id| replies.iter().any(|reply| reply["id"] == id)));
    client.finish();
}

#[test]
fn closing_stdin_leaves_no_worker() {
    let home = Home::with(&["hello"]);
    let mut client = home.serve();
    client.text("echo", json!({ "message": "" }));
    let workers = descendants(client.child.id());
    assert!(!workers.is_empty());
    client.finish();
    assert!(!workers.into_iter().any(is_running));
}

#[test]
fn the_server_ends_with_a_killed_client_even_in_mid_call() {
    let home = Home::with(&["sampler"]);
    home.write("zmcp.toml", "limits.call_timeout = '1h'");
    let mut server = home
        .command()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut stdin, mut stdout) = (
        server.stdin.take().unwrap(),
        BufReader::new(server.stdout.take().unwrap()),
    );
    for (id, method, tool) in [
        (1, "initialize", ""),
        (2, "tools/call", "meet"),
        (3, "tools/call", "waiting"),
    ] {
        let params = json!({ "protocolVersion": "2025-11-25", "name": tool });
        writeln!(
            stdin,
            "{}",
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
        )
        .unwrap();
    }
    assert_eq!((&mut stdout).lines().take(2).count(), 2);
    let workers = descendants(server.id());
    drop((stdin, stdout));
    eventually("the server exits", || server.try_wait().unwrap().is_some());
    assert!(!workers.is_empty() && !workers.into_iter().any(is_running));
}

#[test]
fn past_calls_in_flight_a_request_waits_its_turn() {
    let home = Home::with(&["sampler"]);
    let mut client = home
        .write("zmcp.toml", "limits.calls_in_flight = 1")
        .serve();
    let slow = client.send_call("nap", json!({ "milliseconds": 200 }));
    let quick = client.send("tools/list", json!({}));
    assert_eq!(
        [client.receive()["id"].take(), client.receive()["id"].take()],
        [slow, quick]
    );
}

#[test]
#[cfg(unix)]
fn only_someone_at_a_terminal_gets_a_hint() {
    let home = Home::new();
    let mut terminal = crate::support::Terminal::new();
    for (stdin, is_hinted) in [(terminal.stdin(), true), (Stdio::null(), false)] {
        let output = home.command().stdin(stdin).output().unwrap();
        assert!(output.status.success() && output.stdout.is_empty());
        assert_eq!(
            String::from_utf8(output.stderr).unwrap().contains("Ctrl-D"),
            is_hinted
        );
    }
}

#[test]
fn a_cancellation_is_read_while_requests_wait_at_the_limit() {
    let home = Home::with(&["faulty"]);
    let mut client = home.configure(&["limits.calls_in_flight = 1"]).serve();
    let running = home.hold(&mut client, "running");
    let waiting = client.send_call("hold", json!({ "name": "waiting" }));
    let last = client.send("prompts/list", json!({}));
    for id in [waiting, running] {
        client.notify("notifications/cancelled", json!({ "requestId": id }));
    }
    assert_eq!(client.receive()["id"], last);
    client.status();
    assert!(!home.data("faulty/waiting.started").exists());
    client.finish();
}

#[test]
#[cfg(unix)]
fn a_request_that_waits_at_the_limit_is_answered_when_the_server_stops() {
    let home = Home::with(&["faulty"]);
    let config = ["limits.calls_in_flight = 2", "audit.file = 'audit.jsonl'"];
    let mut client = home.configure(&config).serve();
    let [cancelled, _] = ["first", "second"].map(|name| home.hold(&mut client, name));
    client.send_call("hold", json!({ "name": "third" }));
    let waiting = client.send("prompts/list", json!({}));
    client.send_call("status", json!({}));
    // Once this has made room for the third, the requests before it have been read.
    client.notify("notifications/cancelled", json!({ "requestId": cancelled }));
    crate::support::eventually("the third runs", || {
        home.data("faulty/third.started").exists()
    });
    client.signal("TERM");
    let refusal = client.receive();
    assert_eq!(refusal["id"], waiting);
    assert_mentions(&refusal["error"].to_string(), &["did not run"]);
    crate::support::eventually("the refused call is audited", || {
        let lines = home.recorded("audit.jsonl");
        lines
            .iter()
            .any(|line| line["tool"] == "status" && line["error_code"] == "busy")
    });
}

#[test]
fn a_request_can_be_cancelled_after_another_has_used_its_id() {
    let home = Home::new();
    let upstream =
        home.stdio_upstream("orders", "new") + "expose = ['listProducts']\ntimeout = '1h'";
    let mut client = home.configure(&[&upstream]).serve();
    let id = client.send_call("listProducts", json!({ "orderStatus": "slow" }));
    crate::support::eventually("it runs", || home.recorded("orders").len() == 1);
    let mut quick = client.message("prompts/list", json!({}));
    quick["id"] = id.clone();
    client.send_line(quick);
    assert_eq!(client.receive()["result"]["prompts"], json!([]));
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    crate::support::eventually("the upstream hears of it", || {
        home.recorded("orders").len() == 2
    });
    client.finish();
}
