//! Nothing is lost on the way through, and nothing is shown that a table has not asked for.

use serde_json::json;

use super::EVERYTHING;
use crate::support::{
    CALLERS, Home, LATEST, REVISIONS, Ran, assert_hides, assert_mentions, eventually, names,
};

const LINK: &str =
    r#""result":{"content":[{"type":"resource_link","uri":"unlisted://a","name":"a"}]}"#;

#[test]
fn unknown_fields_and_numbers_arrive_as_they_were_sent() {
    let home = Home::with_plain(EVERYTHING);
    let parts = [
        r#"{"type":"text","text":"a","annotations":{"priority":0.6},"new":[1.10]}"#,
        r#""structuredContent":{"id":12345678901234567890123}"#,
        r#""later":1e2"#,
        r#""vendor/trace":"t""#,
    ];
    for revision in [LATEST, "2025-06-18"] {
        for is_error in [false, true] {
            let [block, data, later, meta] = parts;
            let member = format!(
                r#""result":{{"content":[{block}],{data},{later},"isError":{is_error},"_meta":{{{meta}}}}}"#
            );
            let mut client = home.serve_in(revision);
            client.send_call("reply", json!({ "member": member }));
            let line = client.receive_line();
            assert_mentions(&line, &parts);
            assert_eq!(line.matches("\"_meta\"").count(), 1);
        }
    }
    let mut client = home.serve();
    let request = client.message(
        "tools/call",
        json!({ "name": "echo", "arguments": { "id": "BIG" } }),
    );
    client.send_line(
        request
            .to_string()
            .replace("\"BIG\"", "98765432109876543210987"),
    );
    assert_mentions(&client.receive_line(), &["98765432109876543210987"]);
    let member = format!(r#"member="result":{{{}}}"#, parts[1]);
    assert_mentions(
        &Ran::of(
            home.command().args(["call", "reply", &member, "--json"]),
            "",
        )
        .output(),
        &[parts[1]],
    );
}

#[test]
fn prompts_resources_templates_and_completions_pass_through_in_every_revision() {
    let home = Home::with_plain(&format!("{EVERYTHING}\nprefix = 'p'"));
    for revision in REVISIONS {
        let mut client = home.serve_in(revision);
        assert_eq!(client.listed("prompts", "p_greet")["icons"], json!([]));
        let got = client.result(
            "prompts/get",
            json!({ "name": "p_greet", "arguments": { "who": "Zoë" } }),
        );
        assert_mentions(
            got["messages"][0]["content"]["text"].as_str().unwrap(),
            &[r#""name":"greet""#, "Zoë"],
        );
        assert_eq!(got["extra"], 1);
        assert_eq!(
            client.listed("resources", "one")["annotations"]["priority"],
            0.6
        );
        for uri in ["plain://one", "plain://many/a/b?q=1"] {
            assert_eq!(
                client.result("resources/read", json!({ "uri": uri }))["contents"][1]["text"],
                "b"
            );
        }
        let reference = json!({ "type": "ref/resource", "uri": "plain://many{/path*}{?q}" });
        let params = json!({ "ref": reference, "argument": { "name": "q", "value": "" } });
        let completion = json!({ "values": [reference.to_string()], "total": 7 });
        assert_eq!(
            client.result("completion/complete", params)["completion"],
            completion
        );
    }
}

#[test]
fn a_table_that_does_not_ask_shows_only_its_tools() {
    let home = Home::with_results(
        "[tools.only]\nfrom = 'plain.reply'",
        json!({ "tools/list": { "tools": [super::tool("reply", json!({ "properties": { "member": {} } }))] } }),
    );
    let mut client = home.serve();
    assert_eq!(client.tools(), ["only"]);
    assert_eq!(
        [client.list("prompts"), client.list("resources")],
        [json!([]), json!([])]
    );
    assert_eq!(
        client
            .result("server/discover", json!({}))
            .get("instructions"),
        None
    );
    client.call("only", json!({ "member": LINK }));
    assert!(client.read("plain://one").is_err() && client.read("unlisted://a").is_err());
}

#[test]
fn a_link_in_a_result_can_be_read_by_the_caller_who_got_it() {
    let home = Home::with_plain(&format!("expose = ['reply']\n{CALLERS}"));
    let server = home.serve_http();
    let read = |token| {
        let reading = server
            .with_token(token)
            .stateless("resources/read", json!({ "uri": "unlisted://a" }));
        reading.send().text()
    };
    server
        .with_token("token-of-a")
        .call("reply", json!({ "member": LINK }))
        .send()
        .json(200);
    assert_mentions(&read("token-of-a"), &["contents"]);
    assert_mentions(&read("token-of-b"), &["Resource not found"]);
}

#[test]
fn instructions_reach_only_callers_who_may_use_the_server() {
    let home = Home::with_plain(&format!("{EVERYTHING}\nscopes = ['admin']\n{CALLERS}"));
    home.run(&["list"]).output();
    let server = home.serve_http();
    let discover = |token| {
        server
            .with_token(token)
            .stateless("server/discover", json!({}))
            .send()
            .text()
    };
    assert_mentions(&discover("token-of-a"), &["Be plain."]);
    assert_hides(&discover("token-of-b"), &["Be plain."]);
}

#[test]
fn log_messages_pass_through_only_if_the_table_asks() {
    let params = json!({ "level": "warning", "logger": "db", "data": { "rows": 2 } });
    let line = json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": params });
    for (keys, expected) in [(EVERYTHING, vec![line.clone()]), ("expose = ['*']", vec![])] {
        let home = Home::with_plain(keys);
        home.run(&["list"]).output();
        let call = json!({ "name": "print", "arguments": { "text": line.to_string() } });
        assert_eq!(
            home.serve_in("2025-11-25")
                .with_notifications("tools/call", call)
                .1,
            expected
        );
    }
}

#[test]
fn a_subscription_reaches_the_server_and_outlasts_its_restart() {
    let home = Home::with_plain(EVERYTHING);
    home.run(&["list"]).output();
    let mut client = home.serve_in("2025-11-25");
    let uri = json!({ "uri": "plain://one" });
    client.result("resources/subscribe", uri.clone());
    assert_eq!(
        client.plain_status()["state"]["plain://one"],
        "resources/subscribe"
    );
    client.error("exit", json!({}));
    eventually("it is started for its subscriber", || {
        home.starts().len() == 3
    });
    assert_eq!(
        client.plain_status()["state"]["plain://one"],
        "resources/subscribe"
    );

    let update =
        json!({ "jsonrpc": "2.0", "method": "notifications/resources/updated", "params": uri });
    client.send_call("print", json!({ "text": update.to_string() }));
    assert!([client.receive(), client.receive()].contains(&update));
    client.result("resources/unsubscribe", uri);
    assert_eq!(
        client.plain_status()["state"]["plain://one"],
        "resources/unsubscribe"
    );
}

#[test]
fn a_server_of_the_latest_revision_has_its_resources_and_updates_passed_on() {
    let (inner, outer) = (Home::new(), Home::new());
    let backend = inner
        .write("resources/a.txt", "old")
        .write("prompts/p.md", "Hello")
        .serve_http();
    let table = format!(
        "[upstreams.inner]\nurl = 'http://{}/mcp'\nwait_at_start = '60s'",
        backend.address
    );
    let mut client = outer.configure(&[&table, EVERYTHING]).serve();
    assert_eq!(names(&client.list("prompts")), ["p"]);
    let uri = inner.uri("resources/a.txt");
    client.send(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": [uri] } }),
    );
    client.receive();
    assert_eq!(client.read(&uri).unwrap()["text"], "old");
    inner.write("resources/a.txt", "new");
    assert_eq!(client.receive()["params"]["uri"], uri);
}
