//! Virtual tools, over an upstream that records what it receives and over plugins.

use std::thread;

use serde_json::{Value, json};

use crate::support::{
    CALLERS, Client, Home, LATEST, MY_ORDERS, assert_hides, assert_mentions, eventually, names,
    text,
};

const RAW_NAMES: [&str; 4] = [
    "getOrdersByUserId",
    "userId",
    "orderStatus",
    "includeDeleted",
];

fn with_orders(more: &[&str]) -> Home {
    let home = Home::new();
    home.configure(
        &[
            &[
                &*home.stdio_upstream("orders", "new"),
                "expose = ['reshape']",
            ],
            more,
        ]
        .concat(),
    );
    home
}

#[test]
fn the_model_sees_only_the_virtual_tool() {
    let home = with_orders(&[CALLERS, MY_ORDERS]);
    let mut client = home.serve();
    assert_eq!(names(&client.list("tools")), ["get_my_orders", "reshape"]);
    let tool = client.listed("tools", "get_my_orders");
    assert_hides(&tool.to_string(), &RAW_NAMES);
    assert_eq!(
        tool["annotations"],
        json!({ "readOnlyHint": true, "openWorldHint": false })
    );
    assert_eq!(tool["inputSchema"]["required"], json!(["status"]));
    assert_eq!(
        tool["inputSchema"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["status", "limit"]
    );
    for name in [
        "getOrdersByUserId",
        "orders.getOrdersByUserId",
        "listProducts",
    ] {
        assert_mentions(
            &client
                .request("tools/call", json!({ "name": name }))
                .unwrap_err()
                .message,
            &["Unknown tool"],
        );
    }
    client.text("get_my_orders", json!({ "status": "open", "limit": "3" }));
    let [received] = &home.recorded("orders")[..] else {
        panic!("not one call")
    };
    assert_eq!(
        received["arguments"],
        json!({ "orderStatus": "open", "limit": 3, "includeDeleted": false, "userId": "user-local" })
    );
}

#[test]
fn two_callers_at_once_never_cross() {
    let home = with_orders(&[CALLERS, MY_ORDERS]);
    let server = home.serve_http();
    thread::scope(|scope| {
        for who in ["a", "b", "a", "b"] {
            let client = server.with_token(&format!("token-of-{who}"));
            scope.spawn(move || {
                for _ in 0..25 {
                    let reply = client
                        .call("get_my_orders", json!({ "status": who }))
                        .send()
                        .json(200);
                    assert_mentions(&text(&reply["result"]), &[&format!("user-{who}")]);
                }
            });
        }
    });
    let received = home.recorded("orders");
    assert_eq!(received.len(), 100);
    for arguments in received.iter().map(|call| &call["arguments"]) {
        assert_eq!(
            arguments["userId"],
            format!("user-{}", arguments["orderStatus"].as_str().unwrap())
        );
    }
}

#[test]
fn an_argument_outside_the_schema_never_reaches_the_backend() {
    let open_schema = "input_schema = { properties = { status = { type = 'string' } }, additionalProperties = true }";
    for schema in ["", open_schema] {
        let home = with_orders(&[CALLERS, MY_ORDERS, schema]);
        let mut client = home.serve();
        for name in [
            "userId",
            "USERID",
            "user_id",
            "includeDeleted",
            "orderStatus",
            "Status",
            "other",
        ] {
            for value in [json!("user-b"), Value::Null] {
                let error = client.error("get_my_orders", json!({ "status": "open", name: value }));
                assert_mentions(&error, &["takes only `status`"]);
                assert_hides(&error, &RAW_NAMES);
            }
        }
        assert_eq!(home.recorded("orders").len(), 0);
    }
}

#[test]
fn a_missing_or_blank_identity_refuses_the_call() {
    let local =
        "[auth.local]\nid = 'me'\nclaims = { blank = ' ', none = [], org = { id = 'acme' } }";
    let tool = |from: &str| {
        format!("[tools.t]\nfrom = 'orders.getOrdersByUserId'\ninject.userId = '{from}'")
    };
    for (auth, from) in [
        ("", "caller.id"),
        (local, "caller.tenant"),
        (local, "caller.claims.other"),
        (local, "caller.claims.blank"),
        (local, "caller.claims.none"),
        (local, "env.UNSET"),
    ] {
        let home = with_orders(&[auth, &tool(from)]);
        assert_mentions(
            &home.serve().error("t", json!({ "orderStatus": "open" })),
            &["refused"],
        );
        assert_eq!(home.recorded("orders").len(), 0);
    }
    for (from, expected) in [("caller.claims.org.id", "acme"), ("env.SHOP", "shop-1")] {
        let home = with_orders(&[local, &tool(from)]);
        let mut client = Client::start(home.command().env("SHOP", "shop-1"), LATEST);
        assert_mentions(
            &client.text("t", json!({ "orderStatus": "open" })),
            &[expected],
        );
    }
}

#[test]
fn a_config_that_would_let_a_caller_choose_is_an_error() {
    let tool = "[tools.t]\nfrom = 'orders.getOrdersByUserId'\ninject.userId = 'caller.id'";
    for (upstream, more, reason) in [
        ("expose = ['getOrdersByUserId']", "", "go around"),
        ("", "rename.who = 'userId'", "protected"),
        ("", "rename.USER_ID = 'orderStatus'", "protected"),
        ("", "input_schema.properties.userid = {}", "protected"),
        (
            "",
            "input_schema.anyOf = [{ properties.userId = {} }]",
            "protected",
        ),
        ("", "fixed.userId = 'x'", "both"),
        ("", "inject.limit = 'caller.name'", "caller.tenant"),
    ] {
        let home = Home::new();
        home.configure(&[&home.stdio_upstream("orders", "new"), upstream, tool, more]);
        assert_mentions(&home.refusal(&[]), &["zmcp.toml:", "`tools.t`", reason]);
    }
}

#[test]
fn a_tool_whose_raw_one_no_longer_fits_is_withdrawn_until_it_does() {
    for era in ["new", "old"] {
        let home = Home::new();
        home.configure(&[
            &home.stdio_upstream("orders", era),
            "expose = ['reshape']",
            CALLERS,
            MY_ORDERS,
        ]);
        let mut client = home.serve();
        client.text("reshape", json!({ "to": "customerId" }));
        client.wait_for_tools(&["reshape"]);
        client.wait_for_log("`get_my_orders` is withdrawn: the raw tool has no argument `userId`");
        client.text("reshape", json!({ "to": "userId" }));
        client.wait_for_tools(&["get_my_orders", "reshape"]);
    }
}

#[test]
fn errors_and_progress_give_nothing_away() {
    let home = Home::new();
    let backend = home.http_backend("orders", "new", "127.0.0.1:0");
    let upstream = format!(
        "[upstreams.orders]\nurl = 'http://me:p%40ssword@{}/mcp?key=url-secret'\nheaders.X-Key = 'Key header-secret'\ncookies = true\nwait_at_start = '60s'",
        backend.address
    );
    let mut client = home.configure(&[&upstream, CALLERS, MY_ORDERS]).serve();
    let secrets = [
        &RAW_NAMES[..],
        &[
            "bWU6cEBzc3dvcmQ",
            "user-local",
            "url-secret",
            "header-secret",
            "cookie-secret",
        ],
    ]
    .concat();
    for status in ["fail", "refuse"] {
        let result = client.call("get_my_orders", json!({ "status": status }));
        assert_mentions(&text(&result), &["get_my_orders", "[hidden]"]);
        assert_hides(&result.to_string(), &secrets);
    }
    let id = client.send("tools/call", json!({ "name": "get_my_orders", "arguments": { "status": "slow" }, "_meta": { "progressToken": "p" } }));
    let progress = client.receive().to_string();
    assert_mentions(&progress, &["notifications/progress", "[hidden]"]);
    assert_hides(&progress, &secrets);
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("the upstream hears of it", || {
        home.recorded("orders").contains(&json!("cancelled"))
    });
    let address = backend.address.clone();
    drop(backend);
    assert_hides(
        &client.error("get_my_orders", json!({ "status": "open" })),
        &[&secrets[..], &[&address]].concat(),
    );
    client.wait_for_log("is down");
    assert_hides(
        &client.finish(),
        &["url-secret", "header-secret", "cookie-secret"],
    );
}

#[test]
fn a_plugins_raw_tool_stays_hidden_whatever_is_wrong_with_the_virtual_one() {
    let home = Home::with(&["hello"]);
    let configure = |from: &str, argument: &str| {
        home.configure(&[
            CALLERS,
            &format!("[tools.greet_me]\nfrom = '{from}'\ninject.{argument} = 'caller.id'"),
        ])
    };
    std::fs::copy(home.plugin("hello"), home.plugin("stray_copy")).unwrap();
    let mut client = configure("hello.say_hello", "name").serve();
    assert_eq!(
        names(&client.list("tools")),
        ["add", "echo", "get_server_time", "greet_me"]
    );
    assert_eq!(client.text("greet_me", json!({})), "Hello, user-local!");
    std::fs::remove_file(home.plugin("stray_copy")).unwrap();
    for (from, argument) in [
        ("hello.say_hello", "nmae"),
        ("helo.say_hello", "name"),
        ("hello.sayhello", "name"),
    ] {
        let mut client = configure(from, argument).serve();
        assert_eq!(
            names(&client.list("tools")),
            ["add", "echo", "get_server_time"]
        );
        assert!(
            client
                .request(
                    "tools/call",
                    json!({ "name": "say_hello", "arguments": { "name": "x" } })
                )
                .is_err()
        );
        assert_mentions(&home.run(&["check"]).stdout, &["`greet_me` is withdrawn"]);
    }
}
