//! One caller with a token cannot use up a limit that all callers share.

use std::{fs, thread};

use serde_json::json;

use crate::support::{CALLERS, Home, assert_mentions, eventually, http::HttpClient, text};

fn waiting(client: &HttpClient) -> String {
    text(&client.call("waiting", json!({})).send().json(200)["result"])
}

#[test]
fn one_caller_gets_half_of_the_calls_and_half_of_the_streams() {
    let home = Home::with(&["sampler"]);
    let limits = "[limits]\ncalls_in_flight = 8\nopen_streams = 4";
    let server = home.configure(&[limits, CALLERS]).serve_http();
    let [a, b] = ["token-of-a", "token-of-b"].map(|token| server.with_token(token));
    let listen = |client: &HttpClient| {
        client
            .stateless("subscriptions/listen", json!({ "notifications": {} }))
            .send()
    };
    let streams = [&a, &a, &a, &b].map(listen);
    assert_eq!(
        streams.each_ref().map(|stream| stream.status),
        [200, 200, 503, 200]
    );

    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                a.call("wait_for_file", json!({ "name": "go" }))
                    .send()
                    .json(200)
            });
        }
        eventually("the calls run", || waiting(&b) == "4");
        let refusal = a.stateless("tools/list", json!({})).send();
        fs::write(home.data("sampler/go"), "").unwrap();
        assert_mentions(
            &refusal.json(503).to_string(),
            &["limits.calls_in_flight", "your share"],
        );
    });
}

#[cfg(target_os = "linux")]
#[test]
fn one_caller_cannot_take_every_turn_of_exec() {
    let home = Home::with(&["exec"]);
    let folder = home.write("shared/.keep", "").path("shared");
    let table = format!("[plugins.exec]\nwrite = [{folder:?}]\nsandbox = false");
    let server = home.configure(&[&table, CALLERS]).serve_http();
    let run = |token: &str, code: String| {
        let arguments = json!({ "language": "shell", "code": format!("cd {folder:?} && {code}") });
        let reply = server
            .with_token(token)
            .call("run_code", arguments)
            .send()
            .json(200);
        reply["result"]["structuredContent"]["stdout"].clone()
    };
    let started = || fs::read_dir(&folder).unwrap().count() - 1;
    thread::scope(|scope| {
        for number in 0..6 {
            // These end only once the other caller's code has run.
            let code = format!("touch {number}; until [ -e go ]; do sleep 0.05; done; echo ended");
            scope.spawn(|| assert_eq!(run("token-of-a", code), "ended\n"));
        }
        eventually("the first caller's code runs", || started() >= 2);
        assert_eq!(run("token-of-b", "ls | wc -l; touch go".to_owned()), "2\n");
    });
}

#[test]
fn a_caller_who_does_not_read_holds_up_no_other_callers_large_results() {
    let home = Home::with(&["sampler"]);
    let limits = "[limits]\nbuffered_size = '48MiB'\nrequest_timeout = '1h'";
    let server = home.configure(&[limits, CALLERS]).serve_http();
    let [a, b] = ["token-of-a", "token-of-b"].map(|token| server.with_token(token));
    let large = |client: &HttpClient| client.call("text_of", json!({ "length": 15 << 20 })).send();
    let unread = large(&a);
    assert_mentions(&large(&a).json(503).to_string(), &["limits.buffered_size"]);
    assert!(large(&b).text().len() > 15 << 20);
    drop(unread);
    eventually("the first caller is served again", || {
        a.stateless("tools/list", json!({})).send().status == 200
    });
}

#[test]
fn a_result_is_dropped_if_its_caller_is_behind_while_another_waits() {
    let home = Home::with(&["sampler"]);
    let limits = "[limits]\nbuffered_size = '48MiB'\nrequest_timeout = '1h'";
    let audit = "[audit]\nfile = 'audit.jsonl'";
    let server = home.configure(&[limits, audit, CALLERS]).serve_http();
    let [a, b] = ["token-of-a", "token-of-b"].map(|token| server.with_token(token));
    let release = |name: &str| fs::write(home.data(&format!("sampler/{name}")), "").unwrap();
    let (dropped, line) = thread::scope(|scope| {
        let later = json!({ "length": 1 << 20, "after": "a" });
        let later = scope.spawn(|| a.call("text_of", later).send().json(200));
        scope.spawn(|| b.call("wait_for_file", json!({ "name": "b" })).send());
        eventually("both calls run", || waiting(&b) == "2");
        let _unread = a.call("text_of", json!({ "length": 15 << 20 })).send();
        release("a");
        let dropped = later.join().unwrap();
        let line = home.recorded("audit.jsonl").pop().unwrap();
        release("b");
        (dropped, line)
    });
    assert_mentions(
        &text(&dropped["result"]),
        &["The call ran", "limits.buffered_size"],
    );
    assert_eq!(
        [&line["outcome"], &line["error_code"]],
        ["error", "result_dropped"]
    );
}
