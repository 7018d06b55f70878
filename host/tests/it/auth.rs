//! Who may call over HTTP, and what belongs to them.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    CALLERS, Home, HttpServer, assert_mentions, eventually,
    http::{HttpClient, HttpSession, request},
    names,
};

pub fn list_status(client: &HttpClient) -> u16 {
    client.stateless("tools/list", json!({})).send().status
}

#[test]
fn every_mcp_route_needs_a_known_token_and_then_any_address_may_be_served() {
    let home = Home::with(&["hello"]);
    let server = HttpServer::start(
        home.configure(&[CALLERS])
            .command()
            .args(["--listen", "0.0.0.0:0"]),
    );
    let client = HttpClient::new(server.address.replace("0.0.0.0", "127.0.0.1"), 0);
    let routes = [
        (Method::POST, "/mcp"),
        (Method::POST, "/mcp/"),
        (Method::GET, "/mcp"),
        (Method::DELETE, "/mcp"),
        (Method::GET, "/sse"),
        (Method::POST, "/messages"),
        (Method::GET, "/metrics"),
    ];
    for (method, path) in routes {
        for wrong in [
            "",
            "Bearer ",
            "Bearer token-of-",
            "Bearer token-of-aa",
            "Basic token-of-a",
        ] {
            let answered = client
                .draft(method.clone(), &format!("{path}?access_token=token-of-a"))
                .header("authorization", wrong)
                .send();
            assert!(answered.header("www-authenticate").starts_with("Bearer "));
            answered.json(401);
        }
    }
    assert_eq!(list_status(&client.with_token("token-of-a")), 200);
    assert_eq!(
        client
            .draft(Method::GET, "/healthz")
            .header("host", "10.1.2.3")
            .send()
            .status,
        200
    );
    home.configure(&["[server]"]);
    eventually("the token is revoked", || {
        list_status(&client.with_token("token-of-a")) == 401
    });
    assert_eq!(list_status(&client), 401);
}

#[test]
fn sessions_streams_and_request_state_belong_to_their_caller() {
    let home = Home::with(&["sampler"]);
    let server = home.configure(&[CALLERS]).serve_http();
    let (a, b) = (
        server.with_token("token-of-a"),
        server.with_token("token-of-b"),
    );
    let session = a.session("2025-11-25", json!({}));
    let stolen = HttpSession {
        server: &b,
        id: session.id.clone(),
        revision: session.revision,
    };
    assert_eq!(
        [
            stolen.request("ping", json!({})).status,
            stolen.bodiless(Method::GET).status,
            stolen.bodiless(Method::DELETE).status
        ],
        [404; 3]
    );
    assert_eq!(session.request("ping", json!({})).status, 200);

    let mut stream = a.draft(Method::GET, "/sse").send();
    let endpoint = stream.data().unwrap();
    assert_eq!(
        [&b, &a].map(|client| client
            .post(&endpoint, request("ping", json!({})))
            .send()
            .status),
        [404, 202]
    );

    let mut params = json!({ "name": "sign_in", "_meta": { "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "url": {} } } } });
    params["requestState"] =
        a.stateless("tools/call", params.clone()).send().json(200)["result"]["requestState"].take();
    params["inputResponses"] = json!({ "page": { "action": "accept" } });
    assert_eq!(
        b.stateless("tools/call", params.clone()).send().json(200)["error"]["code"],
        -32602
    );
    assert_eq!(
        a.stateless("tools/call", params).send().json(200)["result"]["isError"],
        false
    );
}

#[test]
fn scopes_filter_lists_and_calls() {
    let home = Home::with(&["hello"]);
    let server = home
        .configure(&[CALLERS, "[plugins.hello]\nscopes = ['admin']"])
        .serve_http();
    let (a, b) = (
        server.with_token("token-of-a"),
        server.with_token("token-of-b"),
    );
    for (method, key) in [
        ("tools/list", "tools"),
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
    ] {
        let [of_a, of_b] = [&a, &b]
            .map(|client| client.stateless(method, json!({})).send().json(200)["result"].take());
        assert!(!names(&of_a[key]).is_empty() && names(&of_b[key]).is_empty());
        assert_eq!(of_a["cacheScope"], "private");
    }
    for (method, params) in [
        ("tools/call", json!({ "name": "get_server_time" })),
        ("resources/read", json!({ "uri": "hello://server/info" })),
    ] {
        let refused = b.stateless(method, params.clone()).send();
        assert_eq!(
            (refused.status, refused.header("www-authenticate")),
            (
                403,
                r#"Bearer error="insufficient_scope", scope="admin""#.to_owned()
            )
        );
        assert!(a.stateless(method, params).send().json(200)["result"].is_object());
    }
    let watched = json!({ "notifications": { "resourceSubscriptions": ["hello://server/info"] } });
    assert_eq!(
        b.stateless("subscriptions/listen", watched).send().event()["params"]["notifications"],
        json!({})
    );
    assert_eq!(home.serve().list("tools"), json!([]));
}

#[test]
fn each_caller_has_a_rate_limit_of_their_own() {
    let home = Home::new();
    let server = home
        .configure(&[CALLERS, "[limits]\nrequests_per_minute = 2"])
        .serve_http();
    let a = server.with_token("token-of-a");
    assert_eq!(
        [list_status(&a), list_status(&a), list_status(&a)],
        [200, 200, 429]
    );
    let refused = a.call("any", json!({})).send();
    assert!((1..=31).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    assert_mentions(
        &refused.json(429).to_string(),
        &["limits.requests_per_minute"],
    );
    assert_eq!(list_status(&server.with_token("token-of-b")), 200);
}
