//! Reaching other servers, and losing them.

use std::net::TcpListener;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use crate::support::{
    CALLERS, Client, Home, LATEST, MY_ORDERS, assert_hides, assert_mentions, eventually,
    is_running, names, text,
};

fn at(address: &str) -> String {
    format!("[upstreams.orders]\nurl = 'http://{address}/mcp'\nwait_at_start = '60s'")
}

#[test]
fn over_http_an_upstream_gets_its_own_credentials_and_never_the_callers() {
    for era in ["new", "old"] {
        let home = Home::new();
        let backend = home.http_backend("orders", era, "127.0.0.1:0");
        let keys = "headers.X-Key = 'k1'\nquery.shop = 'a&b'\ncookies = true\nclient_name = 'gate'\nclient_version = '9'";
        let server = home
            .configure(&[&at(&backend.address), keys, CALLERS, MY_ORDERS])
            .serve_http();
        let reply = server
            .with_token("token-of-a")
            .call("get_my_orders", json!({ "status": "open" }))
            .send()
            .json(200);
        assert_mentions(&text(&reply["result"]), &["user-a"]);
        let received = home.recorded("orders").remove(0);
        assert_eq!(
            [
                &received["headers"]["x-key"],
                &received["headers"]["cookie"],
                &received["query"]
            ],
            ["k1", "visit=cookie-secret", "shop=a%26b"]
        );
        assert_eq!(
            received["client"],
            json!({ "name": "gate", "version": "9" })
        );
        assert_hides(&received.to_string(), &["token-of-a", "authorization"]);
    }
}

#[test]
fn an_upstream_over_sse_is_called_and_followed() {
    let (inner, outer) = (Home::new(), Home::new());
    let backend = inner.configure(&[CALLERS]).serve_http();
    let table = format!(
        "[upstreams.inner]\nurl = 'http://{}/sse'\ntransport = 'sse'\nheaders.Authorization = 'Bearer token-of-a'\nexpose = ['add']",
        backend.address
    );
    let mut client = outer.configure(&[&table]).serve();
    client.wait_for_log("`inner` has no tool `add`");
    inner.drop_in(&crate::support::library("hello"));
    client.wait_for_tools(&["add"]);
    assert_eq!(client.text("add", json!({ "a": 0.1, "b": 0.2 })), "0.3");
}

#[test]
fn a_program_inherits_no_secret_is_restarted_and_ends_with_zmcp() {
    let home = Home::new();
    home.configure(&[
        &home.stdio_upstream("orders", "old"),
        "env.OWN = '${GIVEN}'\nexpose = ['listProducts', 'exit']",
    ]);
    let mut client = Client::start(home.command().env("SECRET", "s").env("GIVEN", "g"), LATEST);
    assert_mentions(
        &client.error("exit", json!({ "note": "a-value" })),
        &["may have run"],
    );
    eventually("it is back", || {
        client.call("listProducts", json!({}))["isError"] == false
    });
    let received = home.recorded("orders");
    assert_eq!(names(&json!(received)), ["exit", "listProducts"]);
    let environment = received[1]["environment"].as_object().unwrap();
    let is_the_systems = |name: &&String| {
        let desktop = zmcp_sandbox::desktop_environment();
        desktop.iter().any(|(own, _)| own == name.as_str())
            || name.starts_with("WINE")
            || name.starts_with("__CF")
    };
    let others = environment.keys().filter(|name| !is_the_systems(name));
    assert_eq!(Vec::from_iter(others), ["OWN", "ZMCP_UPSTREAM_DEPTH"]);
    assert!(environment.contains_key("PATH"));
    assert_hides(&client.finish(), &["a-value"]);
    assert!(!is_running(received[1]["pid"].as_u64().unwrap() as u32));
}

#[test]
fn two_upstreams_may_have_the_same_raw_name() {
    let home = Home::new();
    let (east, west) = (
        home.stdio_upstream("east", "new"),
        home.stdio_upstream("west", "old"),
    );
    let off = "[upstreams.off]\ncommand = ['none']\nenabled = false\n[tools.absent]\nfrom = 'off.listProducts'";
    let tools = "[tools.from_east]\nfrom = 'east.listProducts'";
    let mut client = home
        .configure(&[
            &east,
            &west,
            "expose = ['listProducts']\nprefix = 'w'",
            off,
            tools,
        ])
        .serve();
    assert_eq!(
        names(&client.list("tools")),
        ["from_east", "w_listProducts"]
    );
    for tool in ["from_east", "w_listProducts", "w_listProducts"] {
        client.text(tool, json!({}));
    }
    assert_eq!(
        (home.recorded("east").len(), home.recorded("west").len()),
        (1, 2)
    );
    assert_mentions(
        &home.run(&["check"]).output(),
        &["from_east", "No problems"],
    );
}

#[test]
fn one_that_is_missing_silent_or_down_holds_up_no_other_and_is_tried_again() {
    let home = Home::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let late = format!(
        "[upstreams.late]\nurl = 'http://{address}/mcp'\nexpose = ['reshape']\nwait_at_start = '10ms'"
    );
    let missing = "[upstreams.missing]\ncommand = ['no-such-npx']";
    let mut client = home
        .configure(&[
            &home.stdio_upstream("orders", "new"),
            "expose = ['listProducts']",
            &late,
            missing,
        ])
        .serve();
    assert_eq!(names(&client.list("tools")), ["listProducts"]);
    client.wait_for_log("cannot start `no-such-npx`: it was not found; PATH is ");
    drop(silent);
    let backend = home.http_backend("late", "old", &address);
    client.wait_for_tools(&["listProducts", "reshape"]);
    drop(backend);
    assert_mentions(
        &client.error("reshape", json!({ "to": "userId" })),
        &["unavailable"],
    );
    let _backend = home.http_backend("late", "old", &address);
    eventually("it is back", || {
        client.call("reshape", json!({ "to": "userId" }))["isError"] == false
    });
}

#[test]
fn a_call_past_its_deadline_is_cancelled_upstream() {
    let home = Home::new();
    let mut client = home
        .configure(&[
            &home.stdio_upstream("orders", "old"),
            "timeout = '500ms'",
            CALLERS,
            MY_ORDERS,
        ])
        .serve();
    assert_mentions(
        &client.error("get_my_orders", json!({ "status": "slow" })),
        &["timed out", "upstreams.orders.timeout"],
    );
    eventually("the upstream hears of it", || {
        home.recorded("orders").contains(&json!("cancelled"))
    });
}

#[test]
fn an_upstreams_question_reaches_the_client() {
    let home = Home::new();
    let mut client = home
        .configure(&[&home.stdio_upstream("orders", "new"), CALLERS, MY_ORDERS])
        .serve();
    client.capabilities = json!({ "roots": {} });
    let mut params = json!({ "name": "get_my_orders", "arguments": { "status": "ask" } });
    let asked = client.result("tools/call", params.clone());
    assert_eq!(
        asked["inputRequests"]["where"]["method"], "roots/list",
        "{asked}"
    );
    let carried = BASE64_URL_SAFE_NO_PAD
        .decode(asked["requestState"].as_str().unwrap())
        .unwrap();
    assert_hides(&String::from_utf8_lossy(&carried), &["asked"]);
    (params["requestState"], params["inputResponses"]) = (
        asked["requestState"].clone(),
        json!({ "where": { "roots": [] } }),
    );
    assert_eq!(
        text(&client.result("tools/call", params)),
        r#"["asked",{"where":{"roots":[]}}]"#
    );
}

#[test]
fn an_edit_of_the_config_adds_and_removes_an_upstream() {
    let home = Home::new();
    let mut client = home.serve();
    home.configure(&[
        &home.stdio_upstream("orders", "new"),
        "expose = ['listProducts']",
    ]);
    client.wait_for_tools(&["listProducts"]);
    client.text("listProducts", json!({}));
    home.configure(&["[server]"]);
    client.wait_for_tools(&[]);
    let pid = home.recorded("orders")[0]["pid"].as_u64().unwrap() as u32;
    eventually("its program has ended", || !is_running(pid));
}

#[test]
fn a_missing_capability_error_with_malformed_data_is_answered() {
    let home = Home::new();
    let upstream = home.stdio_upstream("orders", "new") + "expose = ['listProducts']";
    let mut client = home.configure(&[&upstream]).serve();
    assert_eq!(
        client.error("listProducts", json!({ "orderStatus": "lack" })),
        "needs more"
    );
}
