//! What protects the HTTP server: its guard, its bounds, and how it starts and stops.

use std::net::TcpStream;

use reqwest::Method;
use serde_json::json;

use crate::{
    http::waiting,
    support::{
        CALLERS, Client, Home, HttpServer, LATEST, assert_mentions, descendants, eventually,
        http::{HttpClient, initialize, read_to_close, request},
        is_running, text,
    },
};

#[test]
fn every_route_checks_host_and_origin() {
    let home = Home::new();
    let server = home.serve_http();
    for (method, path) in [
        (Method::POST, "/mcp"),
        (Method::GET, "/sse"),
        (Method::POST, "/messages"),
        (Method::GET, "/"),
    ] {
        for (header, value, key) in [
            ("host", "mcpserver:8090", "server.allowed_hosts"),
            ("host", "localhost.example.test", "server.allowed_hosts"),
            ("host", "localhost:80@example.test", "server.allowed_hosts"),
            (
                "origin",
                "http://127.0.0.1.example.test",
                "server.allowed_origins",
            ),
            ("origin", "null", "server.allowed_origins"),
        ] {
            let refusal = server
                .draft(method.clone(), path)
                .header(header, value)
                .send()
                .json(403);
            assert_mentions(&refusal.to_string(), &[value, key]);
        }
    }
    for (header, value) in [
        ("host", "LOCALHOST:1"),
        ("host", "[::1]:8090"),
        ("host", "[::1]"),
        ("origin", "http://localhost:6274"),
    ] {
        let answered = server
            .stateless("tools/list", json!({}))
            .header(header, value)
            .send();
        assert!(
            answered.status == 200 && !answered.headers.contains_key("access-control-allow-origin")
        );
    }
}

#[test]
fn the_config_adds_hosts_and_origins() {
    let home = Home::new();
    let config = "[server]\nallowed_hosts = ['MCPServer', 'b.test:1']\nallowed_origins = ['https://App.test/']";
    let server = home.write("zmcp.toml", config).serve_http();
    for (header, value, status) in [
        ("host", "mcpserver:8090", 200),
        ("host", "b.test:1", 200),
        ("host", "b.test:2", 403),
        ("origin", "https://app.test", 200),
        ("origin", "http://app.test", 403),
    ] {
        assert_eq!(
            server
                .stateless("tools/list", json!({}))
                .header(header, value)
                .send()
                .status,
            status,
            "{value}"
        );
    }
    let preflight = server
        .draft(Method::OPTIONS, "/mcp")
        .header("origin", "https://app.test");
    let allowed = preflight
        .header("access-control-request-method", "POST")
        .send();
    assert_eq!(
        allowed.header("access-control-allow-origin"),
        "https://app.test"
    );
}

#[test]
fn it_refuses_another_address_and_a_port_in_use_in_one_line() {
    let home = Home::new();
    let server = home.serve_http();
    let in_use = if cfg!(windows) {
        "os error 10048"
    } else {
        "in use"
    };
    for (address, reason) in [("0.0.0.0:0", "authentication"), (&server.address, in_use)] {
        let message = home.refusal(&["--listen", address]);
        assert_mentions(&message, &[address, reason]);
        assert_eq!(message.lines().count(), 1);
    }
}

#[test]
fn the_config_chooses_http_unless_a_flag_says_stdio() {
    let home = Home::new();
    home.write("zmcp.toml", "server.listen = 'localhost:0'");
    assert_eq!(
        HttpServer::start(&mut home.command())
            .stateless("tools/list", json!({}))
            .send()
            .status,
        200
    );
    let mut client = Client::start(home.command().arg("--stdio"), LATEST);
    assert_eq!(client.list("tools"), json!([]));
    assert!(!client.finish().contains("listening"));
}

#[test]
fn a_large_or_slow_request_is_refused() {
    let home = Home::new();
    let server = home
        .write("zmcp.toml", "limits.message_size = '1KiB'")
        .serve_http();
    let refusal = server.post("/mcp", "x".repeat(8 << 20)).send().json(413);
    assert_mentions(&refusal.to_string(), &["1 KiB", "limits.message_size"]);
    let padded = server
        .post("/mcp", "")
        .header("x-padding", &"x".repeat(66_000));
    assert_eq!(padded.send().status, 431);
    let head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\n";
    let chunked = format!(
        "{head}Transfer-Encoding: chunked\r\n\r\n800\r\n{}\r\n",
        "x".repeat(0x800)
    );
    assert_mentions(&read_to_close(server.connect(&chunked)), &["413"]);

    let server = home
        .write("zmcp.toml", "limits.request_timeout = '500ms'")
        .serve_http();
    let (no_headers, no_body) = (
        server.connect(head),
        server.connect(&format!("{head}Content-Length: 9\r\n\r\n{{")),
    );
    assert_eq!(read_to_close(no_headers), "");
    assert_mentions(&read_to_close(no_body), &["408", "limits.request_timeout"]);
}

#[test]
fn past_a_limit_the_answer_is_503_with_the_key() {
    let home = Home::with(&["sampler"]);
    let listen = |server: &HttpServer| {
        server
            .stateless("subscriptions/listen", json!({ "notifications": {} }))
            .send()
    };
    let chatter =
        json!({ "name": "chatter", "_meta": { "io.modelcontextprotocol/logLevel": "error" } });
    for key in [
        "limits.calls_in_flight",
        "limits.open_streams",
        "limits.connections",
    ] {
        let server = home.write("zmcp.toml", format!("{key} = 1")).serve_http();
        let held = if key.ends_with("flight") {
            server.stateless("tools/call", chatter.clone()).send()
        } else {
            listen(&server)
        };
        let refused = listen(&server);
        assert_eq!(refused.header("retry-after"), "1");
        assert_mentions(&refused.json(503).to_string(), &[key]);
        drop(held);
        eventually("there is room again", || listen(&server).status == 200);
    }
}

#[test]
fn a_client_that_stops_reading_is_refused_more_and_then_dropped() {
    let home = Home::with(&["sampler"]);
    for (patience, final_status) in [("1h", 503), ("1s", 404)] {
        let server = home
            .write(
                "zmcp.toml",
                format!("limits.request_timeout = '{patience}'"),
            )
            .serve_http();
        let mut stream = server.draft(Method::GET, "/sse").send();
        let endpoint = stream.data().unwrap();
        server
            .post(&endpoint, initialize("2024-11-05", json!({})))
            .send();
        let large = request(
            "tools/call",
            json!({ "name": "text_of", "arguments": { "length": 1 << 20 } }),
        );
        eventually("it is turned away", || {
            server.post(&endpoint, &large).send().status == final_status
        });
        assert_eq!(
            text(
                &server
                    .call("text_of", json!({ "length": 1 }))
                    .send()
                    .json(200)["result"]
            ),
            "x"
        );
    }
}

#[test]
fn replies_that_nobody_reads_are_dropped_past_the_limit() {
    let home = Home::new();
    let config = "[limits]\nrequest_timeout = '1h'\nunsent_size = '1MiB'\nconnections = 1";
    let server = home
        .write("zmcp.toml", config)
        .write("resources/large.bin", vec![0; 10 << 20])
        .serve_http();
    let _unread = server
        .stateless(
            "resources/read",
            json!({ "uri": home.uri("resources/large.bin") }),
        )
        .send();
    eventually("its connection is dropped", || {
        server.stateless("tools/list", json!({})).send().status == 200
    });
}

#[test]
fn a_client_that_is_not_reading_or_has_gone_holds_no_call() {
    let home = Home::with(&["sampler"]);
    let config = "[limits]\nrequest_timeout = '1h'\ncall_timeout = '2s'\nopen_streams = 1\ncalls_in_flight = 2";
    let server = home.write("zmcp.toml", config).serve_http();
    let chatter =
        json!({ "name": "chatter", "_meta": { "io.modelcontextprotocol/logLevel": "error" } });
    let _unread = server.stateless("tools/call", chatter).send();
    eventually("its deadline passes", || waiting(&server) == "0");

    let session = server.session("2025-11-25", json!({ "roots": {} }));
    drop(session.request("resources/read", json!({ "uri": "sampler://root" })));
    let mut stream = None;
    eventually("its question is withdrawn", || {
        stream
            .insert(server.draft(Method::GET, "/sse").send())
            .status
            == 200
    });

    let endpoint = stream.as_mut().unwrap().data().unwrap();
    server
        .post(&endpoint, initialize("2024-11-05", json!({})))
        .send();
    let wait = || {
        server
            .post(&endpoint, request("tools/call", json!({ "name": "wait" })))
            .send()
            .status
    };
    eventually("it has had its share", || wait() == 503);
    assert_eq!(server.stateless("tools/list", json!({})).send().status, 200);
}

#[test]
#[cfg(unix)]
fn a_signal_lets_calls_finish_closes_subscriptions_and_stops_the_workers() {
    let home = Home::with(&["sampler"]);
    for signal in ["TERM", "INT"] {
        let server = home.serve_http();
        let mut listening = server
            .stateless("subscriptions/listen", json!({ "notifications": {} }))
            .send();
        let mut notifications = server
            .session("2025-11-25", json!({}))
            .bodiless(Method::GET);
        let release = home.data("sampler").join(signal);
        let workers = std::thread::scope(|scope| {
            let call = scope.spawn(|| {
                server
                    .call("wait_for_file", json!({ "name": signal }))
                    .send()
                    .json(200)
            });
            eventually("the call runs", || waiting(&server) == "1");
            let workers = descendants(server.process.child.id());
            server.process.signal(signal);
            listening.event();
            assert_eq!(
                listening.event()["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
                1
            );
            assert_eq!((listening.data(), notifications.data()), (None, None));
            eventually("it stops accepting", || {
                TcpStream::connect(&server.address).is_err()
            });
            std::fs::write(release, "").unwrap();
            assert_eq!(text(&call.join().unwrap()["result"]), "Done.");
            workers
        });
        server.process.finish();
        assert!(!workers.into_iter().any(is_running));
    }
}

#[test]
#[cfg(unix)]
fn a_call_that_outlasts_the_shutdown_deadline_is_failed() {
    let home = Home::with(&["sampler"]);
    let server = home
        .write("zmcp.toml", "limits.shutdown_timeout = '100ms'")
        .serve_http();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| server.call("wait", json!({})).send().json(200));
        eventually("the call runs", || waiting(&server) == "1");
        server.process.signal("TERM");
        assert_mentions(
            &text(&call.join().unwrap()["result"]),
            &["server is stopping"],
        );
    });
    server.process.finish();
}

#[test]
fn metrics_can_be_scraped_by_a_pods_address_but_not_by_a_web_pages_name() {
    let home = Home::new();
    let status = |client: &HttpClient, path, host| {
        client
            .draft(Method::GET, path)
            .header("host", host)
            .send()
            .status
    };
    let open = home.serve_http();
    assert_eq!(status(&open, "/metrics", "10.1.2.3:8090"), 200);
    assert_eq!(status(&open, "/metrics", "[fd00::1]:8090"), 200);
    assert_eq!(status(&open, "/metrics", "page.example.test"), 403);
    assert_eq!(status(&open, "/sse", "10.1.2.3:8090"), 403);

    let guarded = home.configure(&[CALLERS]).serve_http();
    let scraper = guarded.with_token("token-of-a");
    assert_eq!(status(&scraper, "/metrics", "zmcp-0.zmcp.svc:8090"), 200);
    assert_eq!(status(&guarded, "/metrics", "10.1.2.3:8090"), 401);
}
