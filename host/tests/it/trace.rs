//! `ZMCP_TRACE`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    CALLERS, Client, Home, HttpServer, LATEST, assert_mentions, eventually, names,
};

const KEY: &str = "sk-4f9a1c77e2b04d55";

fn lines_of(home: &Home) -> Vec<Value> {
    let text = fs::read_to_string(home.path("resources/trace.jsonl")).unwrap();
    assert!(!text.contains(KEY) && !text.contains("token-of-"), "{text}");
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn over_stdio_it_has_what_was_really_sent_in_a_file_that_only_the_user_gets() {
    let home = Home::with(&["hello"]);
    home.store_secret("SHOP_KEY", KEY);
    let file = home
        .write("resources/trace.jsonl", "")
        .path("resources/trace.jsonl");
    let mut client = Client::start(home.command().env("ZMCP_TRACE", &file), LATEST);
    let sent = client.message(
        "tools/call",
        json!({ "name": "echo", "arguments": { "message": KEY } }),
    );
    client.send_line(&sent);
    let got = client.receive();
    let odd = r#"{"id":1.50,  "id":2}"#;
    for line in [odd, &format!("not JSON {KEY}")] {
        client.send_line(line);
        client.receive_line();
    }
    assert!(!names(&client.list("resources")).contains(&"trace.jsonl"));
    // Even a client that kills its server leaves a whole trace.
    drop(client);

    let lines = lines_of(&home);
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| &line["direction"])),
        ["in", "out"].repeat(4)
    );
    assert_eq!(
        lines[0]["message"],
        sent.to_string()
            .replace(KEY, "[hidden]")
            .parse::<Value>()
            .unwrap()
    );
    assert_eq!(
        (&lines[1]["message"], &lines[4]["text"]),
        (&got, &json!("not JSON [hidden]"))
    );
    assert_mentions(&fs::read_to_string(&file).unwrap(), &[odd]);
    #[cfg(unix)]
    assert_eq!(crate::support::mode(&file), 0o600);
}

#[test]
fn over_http_it_also_has_headers_refusals_and_streams() {
    let home = Home::with(&["hello"]);
    let mut command = home.configure(&[CALLERS]).command();
    let server = HttpServer::start(
        command
            .env("ZMCP_TRACE", home.path("resources/trace.jsonl"))
            .args(["--listen", "127.0.0.1:0"]),
    );
    assert_eq!(
        server
            .with_token("token-of-nobody")
            .call("add", json!({}))
            .header("x-api-key", KEY)
            .send()
            .status,
        401
    );
    let client = server.with_token("token-of-a");
    let mut stream = client
        .call("add", json!({ "a": 1, "b": 2 }))
        .header("accept", "text/event-stream")
        .send();
    let got = stream.event();
    let endpoint = client
        .draft(reqwest::Method::GET, "/sse")
        .send()
        .data()
        .unwrap();
    let session = client.session("2025-11-25", json!({}));
    session.request("ping", json!({})).json(200);

    eventually("the reply is recorded", || {
        lines_of(&home).last().unwrap()["message"]["result"] == json!({})
    });
    let lines = lines_of(&home);
    let of = |request| {
        Vec::from_iter(
            lines
                .iter()
                .filter(move |line| line["http"]["request"] == request),
        )
    };
    let (refused, streamed) = (of(1), of(2));
    assert_eq!(refused[0]["http"]["headers"]["authorization"], "[hidden]");
    assert_eq!(refused[1]["http"]["status"], 401);
    assert_mentions(&refused[2]["message"].to_string(), &["Unauthorized"]);
    assert_eq!(streamed[0]["http"]["headers"]["mcp-name"], "add");
    assert_eq!(
        streamed[0]["message"]["params"]["arguments"],
        json!({ "a": 1, "b": 2 })
    );
    assert_eq!(streamed[2]["message"], got);
    for id in [&session.id, endpoint.split_once('=').unwrap().1] {
        assert!(!json!(lines).to_string().contains(id));
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_the_server_goes_on() {
    let home = Home::with(&["hello"]);
    let mut client = Client::start(
        home.command().env("ZMCP_TRACE", home.path("missing/trace")),
        LATEST,
    );
    assert_eq!(client.text("add", json!({ "a": 1, "b": 2 })), "3");
    assert_mentions(&client.finish(), &["there is no trace", "missing"]);
}
