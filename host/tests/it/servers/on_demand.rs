//! Nothing waits for a server that is not being used.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use serde_json::json;

use super::{EVERYTHING, tool};
use crate::support::{Home, assert_mentions, eventually, example, is_running, names};

#[test]
fn the_handshake_and_the_lists_are_answered_while_a_server_is_still_starting() {
    for revision in ["2026-07-28", "2025-11-25"] {
        let home = Home::with(&["hello"]);
        let command = format!(
            "[upstreams.slow]\ncommand = [{:?}]",
            example("plain_server")
        );
        home.configure(&[
            &command,
            "env.GATE = 'gate'\nexpose = ['status']\nconnect_timeout = '5m'",
        ]);
        let mut client = home.serve_in(revision);
        let tools = client.tools();
        assert!(tools.contains(&"add".into()) && !tools.contains(&"status".into()));

        let id = client.send_call("status", json!({}));
        assert_eq!(client.text("add", json!({ "a": 1, "b": 2 })), "3");
        home.write("gate", "");
        let reply = std::iter::repeat_with(|| client.receive()).find(|message| message["id"] == id);
        assert_eq!(reply.unwrap()["result"]["isError"], false);
    }
}

/// A paused zmcp sees the signal and the end of its wait for `server/discover` at once. Even then it
/// varies which of the two it acts on first, so several are stopped.
#[test]
#[cfg(unix)]
fn a_signal_ends_zmcp_just_as_a_start_takes_its_next_step() {
    let homes = [(); 6].map(|()| Home::with_plain("env.GATE = 'never'\nexpose = ['echo']"));
    let paused = homes.each_ref().map(|home| {
        let zmcp = home.serve_http().process;
        eventually("the server has started", || !home.starts().is_empty());
        zmcp.signal("STOP");
        zmcp
    });
    std::thread::sleep(Duration::from_millis(3500));
    for zmcp in paused {
        zmcp.signal("TERM");
        zmcp.signal("CONT");
        zmcp.finish();
    }
}

#[test]
fn a_cached_server_is_listed_without_being_started_and_a_call_starts_it_once() {
    let home = Home::with_plain(EVERYTHING);
    let listed = home.run(&["list"]);
    assert_mentions(&listed.stderr, &["starting the upstream `plain`"]);
    assert_mentions(&listed.output(), &["echo", "greet", "plain://one"]);

    let mut client = home.serve();
    assert_eq!(client.tools().len(), 10);
    assert_eq!(names(&client.list("prompts")), ["greet"]);
    assert_mentions(
        client.result("server/discover", json!({}))["instructions"]
            .as_str()
            .unwrap(),
        &["Be plain."],
    );
    assert_eq!(home.starts().len(), 1);
    (0..5).for_each(|_| drop(client.send_call("echo", json!({}))));
    (0..5).for_each(|_| assert_eq!(client.receive()["result"]["isError"], false));
    assert_eq!(home.starts().len(), 2);
}

#[test]
fn call_and_check_wait_for_a_cold_server() {
    assert_mentions(
        &Home::with_plain(EVERYTHING)
            .run(&["call", "print", "text=a"])
            .output(),
        &["printed"],
    );
    let checked = Home::with_plain(EVERYTHING).run(&["check"]).output();
    assert_mentions(
        &checked,
        &[
            "`plain` is not confined",
            "Tools (10)",
            "Its prompts: 1",
            "No problems",
        ],
    );
}

#[test]
fn a_server_that_was_started_only_for_its_lists_is_stopped_again() {
    let home = Home::with_plain(EVERYTHING);
    let mut client = home.serve();
    assert_eq!(client.tools().len(), 10);
    eventually("it has ended", || !is_running(home.starts()[0]));
    assert_eq!(client.plain_status()["pid"], home.starts()[1]);
}

#[test]
fn an_idle_server_is_stopped_only_if_its_table_says_so() {
    let home = Home::with_plain("expose = ['*']\nidle = '100ms'");
    let mut client = home.serve();
    let first = client.plain_status()["pid"].clone();
    eventually("it has ended", || {
        !is_running(first.as_u64().unwrap() as u32)
    });
    assert_ne!(client.plain_status()["pid"], first);
}

#[test]
fn a_listing_is_renewed_by_a_call_by_age_and_by_a_change_of_config() {
    let named = |name| json!({ "tools/list": { "tools": [tool("echo", json!({})), tool(name, json!({}))] } });
    let home = Home::with_results("expose = ['*']", named("first"));
    assert_eq!(home.serve().tools(), ["echo", "first"]);

    home.write("results", named("second").to_string());
    let mut client = home.serve();
    assert_eq!(client.tools(), ["echo", "first"]);
    client.text("echo", json!({}));
    client.wait_for_tools(&["echo", "second"]);
    client.finish();

    home.write("results", named("third").to_string());
    let long_ago = SystemTime::now() - Duration::from_secs(25 * 60 * 60);
    File::open(&home.cached("listings")[0])
        .unwrap()
        .set_modified(long_ago)
        .unwrap();
    home.serve().wait_for_tools(&["echo", "third"]);

    home.write("results", named("fourth").to_string());
    home.configure(&[&home.config_text(), "env.MORE = '1'"]);
    assert_eq!(home.serve().tools(), ["echo", "fourth"]);
}

#[test]
fn a_damaged_cache_is_a_cold_one() {
    let home = Home::with_plain("expose = ['echo']");
    home.run(&["list"]).output();
    std::fs::write(&home.cached("listings")[0], "{\"key\":").unwrap();
    assert_eq!(home.serve().tools(), ["echo"]);
}

#[test]
fn a_call_that_keeps_crashing_a_server_is_refused_and_others_are_not() {
    let home = Home::with_plain("expose = ['*']");
    let mut client = home.serve();
    eventually("the call is refused", || {
        client.error("exit", json!({})).contains("is refused")
    });
    client.text("echo", json!({}));
}
