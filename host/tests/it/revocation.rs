//! A request ends when its token stops being valid.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    CALLERS, Home, assert_mentions, eventually,
    http::{Answered, HttpClient, request},
};

/// One of each kind that stays open.
pub fn open_streams(client: &HttpClient) -> [Answered; 3] {
    let filter = json!({ "notifications": { "promptsListChanged": true } });
    let mut streams = [
        client.stateless("subscriptions/listen", filter).send(),
        client.draft(Method::GET, "/sse").send(),
        client
            .session("2025-11-25", json!({}))
            .bodiless(Method::GET),
    ];
    assert!(streams[0].data().is_some() && streams[1].data().is_some() && streams[2].status == 200);
    streams
}

#[track_caller]
pub fn assert_ended([mut listening, mut old, mut of_session]: [Answered; 3]) {
    assert_mentions(
        &listening.event()["error"].to_string(),
        &["expired or been revoked"],
    );
    assert_eq!(
        [listening.data(), old.data(), of_session.data()],
        [None, None, None]
    );
}

#[test]
fn a_revoked_tokens_streams_end_and_those_of_others_stay() {
    let home = Home::new();
    let server = home.configure(&[CALLERS]).serve_http();
    let of_a = open_streams(&server.with_token("token-of-a"));
    let mut of_b = open_streams(&server.with_token("token-of-b"));
    home.configure(&[&CALLERS.replace("token-of-a", "renewed")]);
    assert_ended(of_a);
    home.write("prompts/new.md", "text");
    assert_eq!(
        of_b[0].event()["method"],
        "notifications/prompts/list_changed"
    );
}

#[test]
fn streams_end_when_their_token_loses_a_scope_or_a_token_becomes_necessary() {
    let home = Home::new();
    let server = home.serve_http();
    let anonymous = open_streams(&server);
    home.configure(&[CALLERS]);
    assert_ended(anonymous);
    let of_admin = open_streams(&server.with_token("token-of-a"));
    home.configure(&[&CALLERS.replace(", \"admin\"", "")]);
    assert_ended(of_admin);
}

#[test]
fn a_revoked_tokens_calls_are_cancelled_and_answered_with_401() {
    let home = Home::new();
    let upstream = home.stdio_upstream("orders", "new") + "expose = ['listProducts']";
    let server = home.configure(&[CALLERS, &upstream]).serve_http();
    let a = server.with_token("token-of-a");
    let slow = json!({ "name": "listProducts", "arguments": { "orderStatus": "slow" } });
    let session = a.session("2025-11-25", json!({}));
    let calls = [
        a.stateless("tools/call", slow.clone()),
        session.within(a.post("/mcp", request("tools/call", slow))),
    ];
    let calls = calls.map(|call| std::thread::spawn(|| call.send()));
    eventually("both run", || home.recorded("orders").len() == 2);
    home.configure(&[&CALLERS.replace("token-of-a", "renewed"), &upstream]);
    for call in calls {
        let answered = call.join().unwrap();
        assert_mentions(&answered.header("www-authenticate"), &["invalid_token"]);
        assert_eq!(answered.json(401)["id"], 1);
    }
    eventually("the upstream hears of both", || {
        home.recorded("orders")[2..] == ["cancelled"; 2]
    });
}
