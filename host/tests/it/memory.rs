//! `limits.buffered_size`. Each burst here would take over 100 MB without it.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{
    CALLERS, Home, assert_mentions, descendants, eventually,
    http::{initialize, request},
    text,
};

const SMALL_BUFFERS: &str = "limits.buffered_size = '16MiB'";
const CALLS: usize = 100;
const LENGTH: usize = 2 << 20;
/// In MiB. It leaves room for the copies that are made of one message at a time.
const MOST_GROWTH: usize = 56;

/// A figure from `/proc/PID/status`, in MiB.
fn memory(pid: u32, key: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<usize>()
        .unwrap()
        >> 10
}

/// `uncovered` is the memory in MiB that the manual says the limit leaves out.
#[track_caller]
fn assert_bounded(pid: u32, uncovered: usize, burst: impl FnOnce()) {
    let (peak, heap) = (memory(pid, "VmHWM"), memory(pid, "RssAnon"));
    burst();
    let growth = memory(pid, "VmHWM") - peak;
    assert!(growth < MOST_GROWTH + uncovered, "it grew by {growth} MiB");
    eventually("the memory is returned", || {
        memory(pid, "RssAnon") < heap + 12
    });
}

/// Returns once these processes have stopped working, because they have done all that they can without
/// the client.
fn wait_until_idle(processes: impl Fn() -> Vec<u32>) {
    let cpu_times = || -> Vec<String> {
        (processes().into_iter())
            .flat_map(|pid| fs::read_to_string(format!("/proc/{pid}/stat")))
            .map(|stat| Vec::from_iter(stat.split(' ').skip(13).take(2)).join(" "))
            .collect()
    };
    eventually("the server is idle", || {
        let before = cpu_times();
        thread::sleep(Duration::from_millis(500));
        cpu_times() == before
    });
}

#[test]
fn concurrent_reads_of_a_large_resource_all_succeed() {
    let home = Home::new();
    home.write("resources/large.txt", "x".repeat(LENGTH));
    let params = json!({ "uri": home.uri("resources/large.txt") });
    for auth in ["", CALLERS] {
        let server = home.configure(&[SMALL_BUFFERS, auth]).serve_http();
        let client = server.with_token("token-of-a");
        let read = || {
            let reply = client.stateless("resources/read", params.clone()).send();
            assert!(reply.status == 200 && reply.text().len() > LENGTH);
        };
        assert_bounded(server.process.child.id(), 0, || {
            thread::scope(|scope| (0..CALLS).for_each(|_| drop(scope.spawn(read))));
        });
    }
}

#[test]
fn large_bodies_wait_in_their_sockets() {
    let home = Home::with(&["sampler"]);
    let server = home.configure(&[SMALL_BUFFERS]).serve_http();
    let pid = server.process.child.id();
    let params = json!({ "name": "wait_for_file", "arguments": { "name": "go" }, "padding": "x".repeat(LENGTH) });
    let call = || {
        let reply = server
            .stateless("tools/call", params.clone())
            .send()
            .json(200);
        assert_eq!(text(&reply["result"]), "Done.");
    };
    assert_bounded(pid, 0, || {
        thread::scope(|scope| {
            (0..CALLS).for_each(|_| drop(scope.spawn(call)));
            eventually("a call runs", || crate::http::waiting(&server) != "0");
            wait_until_idle(|| vec![pid]);
            fs::write(home.data("sampler/go"), "").unwrap();
        });
    });
}

#[test]
fn a_slow_stdio_client_makes_each_kind_of_backend_wait_and_loses_no_result() {
    let home = Home::with(&["sampler"]);
    let remote = home.http_backend("remote", "new", "127.0.0.1:0");
    let exposing = "expose = ['listProducts']";
    home.write("resources/large.txt", "x".repeat(LENGTH))
        .configure(&[
            SMALL_BUFFERS,
            "limits.call_timeout = '1h'",
            &format!(
                "{}{exposing}\nprefix = 'local'",
                home.stdio_upstream("local", "new")
            ),
            &format!(
                "[upstreams.remote]\nurl = 'http://{}/mcp'\nwait_at_start = '60s'\n{exposing}",
                remote.address
            ),
        ]);
    let large = json!({ "orderStatus": "large", "limit": LENGTH });
    for (method, params) in [
        (
            "tools/call",
            json!({ "name": "text_of", "arguments": { "length": LENGTH } }),
        ),
        (
            "tools/call",
            json!({ "name": "local_listProducts", "arguments": large }),
        ),
        (
            "tools/call",
            json!({ "name": "listProducts", "arguments": large }),
        ),
        (
            "resources/read",
            json!({ "uri": home.uri("resources/large.txt") }),
        ),
    ] {
        let mut command = home.command();
        let command = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut server = command.spawn().unwrap();
        let mut stdin = server.stdin.take().unwrap();
        let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
        writeln!(stdin, "{}", initialize("2025-11-25", json!({}))).unwrap();
        replies.next().unwrap().unwrap();
        // Each call to the remote server has a connection, with a buffer of about 1 MB.
        let uncovered = if params["name"] == "listProducts" {
            CALLS / 2
        } else {
            0
        };
        assert_bounded(server.id(), uncovered, || {
            (0..CALLS / 2)
                .for_each(|_| writeln!(stdin, "{}", request(method, params.clone())).unwrap());
            let servers = vec![server.id(), remote.process.child.id()];
            wait_until_idle(|| [descendants(server.id()), servers.clone()].concat());
            for reply in replies.by_ref().take(CALLS / 2).map(Result::unwrap) {
                assert!(reply.len() > LENGTH, "{reply}");
            }
        });
        drop(stdin);
        assert!(server.wait().unwrap().success());
    }
}

#[test]
fn what_would_be_far_larger_once_parsed_is_refused() {
    let home = Home::with(&["sampler"]);
    let upstream = home.stdio_upstream("orders", "new") + "expose = ['listProducts']";
    let audit = "audit.file = 'audit.jsonl'";
    let mut client = home.configure(&[SMALL_BUFFERS, audit, &upstream]).serve();
    let zeros = json!(vec![0; 1 << 20]);
    let refusal = client.request(
        "tools/call",
        json!({ "name": "text_of", "arguments": { "length": zeros } }),
    );
    assert_mentions(
        &refusal.unwrap_err().message,
        &["values", "limits.buffered_size"],
    );
    // A string that holds JSON is parsed if the schema wants another type.
    assert_bounded(client.child.id(), 0, || {
        let quoted = json!(vec![0; 3 << 20]).to_string();
        assert_mentions(
            &client.error("text_of", json!({ "length": quoted })),
            &["integer"],
        );
    });
    for (status, limit) in [("dense", 200_000), ("large", 5 << 20)] {
        let arguments = json!({ "orderStatus": status, "limit": limit });
        assert_mentions(
            &client.error("listProducts", arguments),
            &["limits.buffered_size"],
        );
        let line = home.recorded("audit.jsonl").pop().unwrap();
        assert_eq!(line["error_code"], "invalid_result");
    }
    assert_eq!(client.text("listProducts", json!({})), "{}");

    client.send_line(json!({ "jsonrpc": "2.0", "id": "x".repeat(1025), "method": "tools/list" }));
    assert_mentions(&client.receive().to_string(), &["1024 bytes"]);
}

#[test]
fn a_full_queue_does_not_keep_an_answer_from_being_read() {
    let home = Home::with(&["sampler"]);
    let mut client = home.configure(&["limits.buffered_size = '1MB'"]).serve();
    client.capabilities = json!({ "roots": {} });
    client.initialize("2025-11-25");
    let params = json!({ "uri": "sampler://root", "padding": "x".repeat(60_000) });
    for _ in 0..3 {
        client.send("resources/read", params.clone());
    }
    let (questions, refusals): (Vec<Value>, _) = (0..3)
        .map(|_| client.receive())
        .partition(|message| message["method"] == "roots/list");
    assert_mentions(&json!(refusals).to_string(), &["limits.buffered_size"]);
    let roots = json!({ "roots": [{ "uri": "file:///a" }] });
    client.send_line(json!({ "jsonrpc": "2.0", "id": questions[0]["id"], "result": roots }));
    assert!(client.receive()["result"]["contents"].is_array());
}
