//! Streamable HTTP and HTTP+SSE.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    Home, HttpServer, LATEST, REVISIONS, assert_mentions, eventually,
    http::{HttpSession, initialize, read_to_close, request},
    text,
};

pub fn waiting(server: &HttpServer) -> String {
    text(&server.call("waiting", json!({})).send().json(200)["result"])
}

#[test]
fn every_revision_is_served_on_one_port_in_plain_json() {
    let home = Home::with(&["hello"]);
    let server = home.serve_http();
    let call = json!({ "name": "echo", "arguments": { "message": "hi" } });
    let stateless = server
        .stateless("tools/call", call.clone())
        .header("mcp-session-id", "ignored")
        .send();
    assert!(!stateless.headers.contains_key("mcp-session-id"));
    assert_eq!(text(&stateless.json(200)["result"]), "hi");
    for revision in &REVISIONS[1..] {
        let session = server.session(revision, json!({}));
        assert_eq!(
            session
                .post(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
                .status,
            202
        );
        assert_eq!(
            text(&session.request("tools/call", call.clone()).json(200)["result"]),
            "hi"
        );
        assert_eq!(
            session.request("nope", json!({})).json(200)["error"]["code"],
            -32601
        );
        let batch = session.post(json!([request("ping", json!({}))]));
        assert_eq!(
            batch.status,
            if *revision == "2025-03-26" { 200 } else { 400 }
        );
    }
}

#[test]
fn a_client_that_accepts_no_stream_is_answered_in_json() {
    let home = Home::with(&["sampler"]);
    let server = home.serve_http();
    let reporting = || {
        server.stateless(
            "tools/call",
            json!({ "name": "report", "_meta": { "progressToken": 1 } }),
        )
    };
    for accept in [
        "application/json",
        "*/*",
        "application/json, text/event-stream;q=0",
    ] {
        assert_eq!(
            text(&reporting().header("accept", accept).send().json(200)["result"]),
            "Done."
        );
    }
    let body = initialize("2025-11-25", json!({})).to_string();
    let bare = format!(
        "POST /mcp/ HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    assert_mentions(
        &read_to_close(server.connect(&bare)),
        &["200 OK", "application/json", "serverInfo"],
    );

    let mut streamed = reporting().send();
    assert_eq!(streamed.header("x-accel-buffering"), "no");
    let progress =
        [streamed.event(), streamed.event()].map(|event| event["params"]["progress"].clone());
    assert_eq!(progress, [1.0, 2.0]);
    assert_eq!(
        (text(&streamed.event()["result"]), streamed.data()),
        ("Done.".into(), None)
    );
}

#[test]
fn a_stateless_request_gets_the_specifications_status() {
    let home = Home::with(&["hello"]);
    let server = home.serve_http();
    let echo = || server.call("echo", json!({ "message": "" }));
    let future = json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2099-01-01" } });
    let bare = || server.post("/mcp", request("tools/list", json!({})));
    for (draft, status, code) in [
        (echo().without("mcp-protocol-version"), 400, -32020),
        (
            echo().header("mcp-protocol-version", "2025-11-25"),
            400,
            -32020,
        ),
        (echo().without("mcp-method"), 400, -32020),
        (echo().header("mcp-method", "Tools/Call"), 400, -32020),
        (echo().without("mcp-name"), 400, -32020),
        (echo().header("mcp-name", "add"), 400, -32020),
        (
            server
                .post("/mcp", request("tools/list", future))
                .header("mcp-protocol-version", "2099-01-01"),
            400,
            -32022,
        ),
        (bare().header("mcp-protocol-version", LATEST), 400, -32602),
        (bare(), 400, -32602),
        (
            bare().header("mcp-protocol-version", "2025-11-25"),
            400,
            -32600,
        ),
        (server.stateless("ping", json!({})), 404, -32601),
        (server.call("nope", json!({})), 200, -32602),
    ] {
        let reply = draft.send().json(status);
        assert_eq!(
            (&reply["id"], &reply["error"]["code"]),
            (&json!(1), &json!(code)),
            "{reply}"
        );
    }
    assert_eq!(
        server.post("/mcp", "{").send().json(400)["error"]["code"],
        -32700
    );
    assert_eq!(
        echo().header("content-type", "text/plain").send().status,
        415
    );
    assert_eq!(
        echo()
            .header("mcp-name", "=?base64?ZWNobw==?=")
            .send()
            .status,
        200
    );
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(
            server
                .draft(method, "/mcp")
                .header("mcp-protocol-version", LATEST)
                .send()
                .status,
            405
        );
    }
}

#[test]
fn a_mirrored_argument_must_match_its_header() {
    let home = Home::with(&["sampler"]);
    let server = home.serve_http();
    for (arguments, header, value, status) in [
        (json!({ "region": "eu" }), "mcp-param-region", "eu", 200),
        (
            json!({ "region": "é" }),
            "mcp-param-region",
            "=?base64?w6k=?=",
            200,
        ),
        (json!({ "shard": 42.0 }), "mcp-param-shard", "42", 200),
        (json!({ "region": null }), "mcp-param-other", "x", 200),
        (json!({ "region": "eu" }), "mcp-param-region", "us", 400),
        (json!({ "region": "eu" }), "mcp-param-other", "x", 400),
        (json!({}), "mcp-param-region", "eu", 400),
        (
            json!({ "region": "é" }),
            "mcp-param-region",
            "=?base64?w6k?=",
            400,
        ),
    ] {
        let reply = server
            .call("route", arguments)
            .header(header, value)
            .send()
            .json(status);
        assert!(
            reply["result"]["isError"] == false || reply["error"]["code"] == -32020,
            "{reply}"
        );
    }
}

#[test]
fn a_session_moves_between_replicas_that_share_a_key() {
    let home = Home::with(&["sampler"]);
    let stranger = home.serve_http();
    home.write(
        "zmcp.toml",
        "server.signing_key = 'a key that both replicas have'",
    );
    let (first, second) = (home.serve_http(), home.serve_http());
    let large =
        json!({ "roots": {}, "experimental": { "padding": { "text": "x".repeat(100_000) } } });
    let session = first.session("2025-06-18", large);
    assert!(session.id.len() < 2500);

    let moved = HttpSession {
        server: &second,
        ..session
    };
    let mut reading = moved.request("resources/read", json!({ "uri": "sampler://root" }));
    let question = reading.event();
    let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "roots": [{ "uri": "file:///a" }] } });
    assert_eq!(
        (&question["method"], moved.post(answer).status),
        (&json!("roots/list"), 202)
    );
    assert_eq!(
        reading.event()["result"]["contents"][0]["text"],
        "file:///a"
    );

    let forged = HttpSession {
        id: format!("AAAAAAAA{}", &moved.id[8..]),
        ..moved
    };
    assert_eq!(forged.request("ping", json!({})).status, 404);
    assert_eq!(
        HttpSession {
            server: &stranger,
            ..moved
        }
        .request("ping", json!({}))
        .status,
        404
    );
}

#[test]
fn a_session_ends_when_it_is_deleted_or_expires() {
    let home = Home::with(&["sampler"]);
    let server = home.serve_http();
    let session = server.session("2025-11-25", json!({}));
    let mut notifications = session.bodiless(Method::GET);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(
                session
                    .request("tools/call", json!({ "name": "wait" }))
                    .data(),
                None
            )
        });
        eventually("the call runs", || waiting(&server) == "1");
        assert_eq!(session.bodiless(Method::DELETE).status, 204);
    });
    eventually("the call stops", || waiting(&server) == "0");
    assert_eq!(
        (
            notifications.data(),
            session.request("ping", json!({})).status
        ),
        (None, 404)
    );

    let server = home
        .write("zmcp.toml", "limits.session_lifetime = '100ms'")
        .serve_http();
    let session = server.session("2025-11-25", json!({}));
    eventually("it expires", || {
        session.request("ping", json!({})).status == 404
    });
}

#[test]
fn a_session_outlives_its_place_in_the_table() {
    let home = Home::new();
    let server = home.write("zmcp.toml", "limits.sessions = 1").serve_http();
    let sessions = [(); 2].map(|()| server.session("2025-11-25", json!({})));
    for session in sessions.iter().chain(&sessions) {
        assert_eq!(session.request("ping", json!({})).status, 200);
    }
    let _in_use = sessions[0].bodiless(Method::GET);
    assert_mentions(
        &sessions[1].request("ping", json!({})).json(503).to_string(),
        &["limits.sessions"],
    );
}

#[test]
fn the_newest_get_stream_has_the_notifications_and_quiet_ones_are_kept_alive() {
    let home = Home::new();
    let server = home
        .write("zmcp.toml", "server.keep_alive = '20ms'")
        .serve_http();
    let session = server.session("2025-11-25", json!({}));
    let (mut older, mut newer) = (session.bodiless(Method::GET), session.bodiless(Method::GET));
    assert_eq!(older.data(), None);
    assert_eq!(session.bodiless(Method::HEAD).status, 405);
    assert!(newer.line().unwrap().starts_with(':'));
    home.write("prompts/new.md", "text");
    assert_eq!(
        newer.event()["method"],
        "notifications/prompts/list_changed"
    );
}

#[test]
fn closing_the_connection_cancels_only_a_stateless_call() {
    let home = Home::with(&["sampler"]);
    let server = home.serve_http();
    let chatter =
        json!({ "name": "chatter", "_meta": { "io.modelcontextprotocol/logLevel": "error" } });
    let stream = server.stateless("tools/call", chatter).send();
    eventually("the call runs", || waiting(&server) == "1");
    drop(stream);
    eventually("the call stops", || waiting(&server) == "0");

    let session = server.session("2025-11-25", json!({}));
    let body = request("tools/call", json!({ "name": "meet" })).to_string();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nMcp-Session-Id: {}\r\nContent-Length: {}",
        session.id,
        body.len()
    );
    let connection = server.connect(&format!("{head}\r\n\r\n{body}"));
    eventually("the call runs", || waiting(&server) == "1");
    drop(connection);
    assert_eq!(
        text(&server.call("meet", json!({})).send().json(200)["result"]),
        "met, and not cancelled"
    );
}

#[test]
fn the_sse_transport_answers_on_its_stream() {
    let home = Home::with(&["sampler"]);
    let server = home.serve_http();
    let mut stream = server.draft(Method::GET, "/sse").send();
    assert_eq!(stream.line().unwrap(), "event: endpoint");
    let endpoint = stream.data().unwrap();
    let post = |message: Value| server.post(&endpoint, message).send().status;
    let mut next = || serde_json::from_str::<Value>(&stream.data().unwrap()).unwrap();
    assert_eq!(post(initialize("2024-11-05", json!({}))), 202);
    assert_eq!(next()["result"]["protocolVersion"], "2024-11-05");
    home.write("prompts/new.md", "text");
    assert_eq!(next()["method"], "notifications/prompts/list_changed");
    assert_eq!(post(json!("junk")), 400);

    assert_eq!(post(request("tools/call", json!({ "name": "wait" }))), 202);
    eventually("the call runs", || waiting(&server) == "1");
    drop(stream);
    eventually("the call stops", || waiting(&server) == "0");
    assert_eq!(post(request("ping", json!({}))), 404);
}

#[test]
fn the_sse_endpoint_stays_under_the_path_at_which_a_proxy_serves_zmcp() {
    let home = Home::new();
    let server = home.serve_http();
    for path in ["/sse", "/sse/"] {
        let endpoint = server.draft(Method::GET, path).send().data().unwrap();
        let public = url::Url::parse(&format!("https://example.test/tools{path}")).unwrap();
        assert_eq!(public.join(&endpoint).unwrap().path(), "/tools/messages");
    }
}
