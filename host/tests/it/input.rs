//! Asking the client for input.

use serde_json::{Value, json};

use crate::support::{Client, Home, LATEST, REVISIONS, assert_mentions, text};

fn able_client(home: &Home, revision: &'static str) -> Client {
    let mut client = home.serve();
    client.capabilities =
        json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} });
    if revision != LATEST {
        client.initialize(revision);
    }
    client
}

fn answer_to(method: &str) -> Value {
    match method {
        "elicitation/create" => json!({ "action": "accept", "content": { "city": "Oslo" } }),
        "roots/list" => json!({ "roots": [{ "uri": "file:///work" }] }),
        _ => {
            json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "Enjoy" } })
        }
    }
}

fn ship(client: &mut Client, responses: Value, state: &Value) -> Value {
    let params = json!({ "name": "ship", "arguments": { "item": "tea" }, "inputResponses": responses, "requestState": state });
    client.result("tools/call", params)
}

fn asked(result: &Value) -> Vec<&String> {
    assert_eq!(result["resultType"], "input_required");
    result["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .collect()
}

#[test]
fn a_stateless_client_answers_round_by_round() {
    let home = Home::with(&["sampler"]);
    let mut client = able_client(&home, LATEST);
    let first = client.call("ship", json!({ "item": "tea" }));
    assert_eq!(asked(&first), ["parcel", "roots"]);
    let size = &first["inputRequests"]["parcel"]["params"]["requestedSchema"]["properties"]["size"];
    assert_eq!(
        (&size["type"], &size["enum"]),
        (&json!("string"), &json!(["small", "large"]))
    );

    let unfit = json!({ "action": "accept", "content": { "city": 5 } });
    let second = ship(
        &mut client,
        json!({ "roots": answer_to("roots/list"), "parcel": unfit, "extra": 1 }),
        &first["requestState"],
    );
    assert_eq!(asked(&second), ["parcel"]);
    let third = ship(
        &mut client,
        json!({ "parcel": answer_to("elicitation/create") }),
        &second["requestState"],
    );
    assert_eq!(asked(&third), ["note"]);
    let done = ship(
        &mut client,
        json!({ "note": answer_to("") }),
        &third["requestState"],
    );
    assert_eq!(
        text(&done),
        "tea from file:///work to Oslo, sized false: Enjoy, run 4"
    );

    let declined = json!({ "parcel": { "action": "decline" }, "roots": answer_to("roots/list") });
    assert_eq!(text(&ship(&mut client, declined, &Value::Null)), "declined");
}

#[test]
fn state_is_bound_to_its_request_its_caller_and_an_expiry() {
    let home = Home::with(&["sampler"]);
    home.write(
        "zmcp.toml",
        "server.signing_key = 'a key that both replicas have'",
    );
    let mut client = able_client(&home, LATEST);
    let state = client.call("ship", json!({ "item": "tea" }))["requestState"].take();
    let retry = |name: &str, item: &str, state: &Value| json!({ "name": name, "arguments": { "item": item }, "requestState": state });
    let forged = json!(format!("AAAAAAAA{}", &state.as_str().unwrap()[8..]));
    for params in [
        retry("ship", "gold", &state),
        retry("sign_in", "tea", &state),
        retry("ship", "tea", &forged),
    ] {
        assert_eq!(
            client.request("tools/call", params).unwrap_err().code,
            -32602
        );
    }
    assert!(
        able_client(&home, LATEST)
            .request("tools/call", retry("ship", "tea", &state))
            .is_ok()
    );
    let other_caller = home
        .serve_http()
        .stateless("tools/call", retry("ship", "tea", &state))
        .send()
        .json(200);
    assert_mentions(&other_caller["error"].to_string(), &["requestState"]);

    let mut client = able_client(
        home.write("zmcp.toml", "limits.input_timeout = '50ms'"),
        LATEST,
    );
    let state = client.call("ship", json!({ "item": "tea" }))["requestState"].take();
    crate::support::eventually("it expires", || {
        client
            .request("tools/call", retry("ship", "tea", &state))
            .is_err()
    });
}

#[test]
fn an_older_client_is_sent_real_requests_even_at_the_call_limit() {
    let home = Home::with(&["sampler"]);
    home.write("zmcp.toml", "limits.calls_in_flight = 1");
    for revision in ["2025-11-25", "2025-06-18"] {
        let mut client = able_client(&home, revision);
        client.send_call("ship", json!({ "item": "tea" }));
        for count in [2, 1] {
            let questions: Vec<Value> = (0..count).map(|_| client.receive()).collect();
            client.result("ping", json!({}));
            for question in questions {
                let result = answer_to(question["method"].as_str().unwrap());
                client
                    .send_line(json!({ "jsonrpc": "2.0", "id": question["id"], "result": result }));
            }
        }
        assert_eq!(
            text(&client.receive()["result"]),
            "tea from file:///work to Oslo, sized false: Enjoy, run 3"
        );
    }
}

#[test]
fn a_question_that_gets_no_answer_fails_its_call() {
    let home = Home::with(&["sampler"]);
    let ask = |home: &Home| {
        let mut client = able_client(home, "2025-11-25");
        client.send_call("sign_in", json!({}));
        let question = client.receive();
        assert!(question["params"]["elicitationId"].is_string());
        (client, question["id"].clone())
    };
    let (mut client, id) = ask(&home);
    client.send_line(
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -1, "message": "User rejected" } }),
    );
    assert_mentions(&text(&client.receive()["result"]), &["User rejected"]);

    for (config, reason) in [
        ("", "closed"),
        ("limits.input_timeout = '50ms'", "limits.input_timeout"),
    ] {
        let (mut client, id) = ask(home.write("zmcp.toml", config));
        if config.is_empty() {
            client.close_stdin();
        }
        assert_eq!(client.receive()["params"]["requestId"], id);
        assert_mentions(&text(&client.receive()["result"]), &[reason]);
        client.finish();
    }
}

#[test]
fn a_client_that_lacks_the_capability_gets_an_error() {
    let home = Home::with(&["sampler"]);
    for revision in REVISIONS {
        let failure = home
            .serve_in(revision)
            .request(
                "tools/call",
                json!({ "name": "ship", "arguments": { "item": "" } }),
            )
            .unwrap_err();
        assert_eq!(
            failure.code,
            if revision == LATEST { -32021 } else { -32601 }
        );
        assert_eq!(
            failure.data["requiredCapabilities"],
            json!({ "elicitation": { "form": {} }, "roots": {} })
        );
    }
    let server = home.serve_http();
    let only_forms = json!({ "name": "sign_in", "_meta": { "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} } } });
    assert_eq!(
        server.stateless("tools/call", only_forms).send().json(400)["error"]["code"],
        -32021
    );
}

#[test]
fn a_resource_may_ask_too() {
    let home = Home::with(&["sampler"]);
    let mut client = able_client(&home, LATEST);
    let first = client.result("resources/read", json!({ "uri": "sampler://root" }));
    assert_eq!((asked(&first).len(), first.get("ttlMs")), (1, None));
    let retry =
        json!({ "uri": "sampler://root", "inputResponses": { "roots": answer_to("roots/list") } });
    assert_eq!(
        client.result("resources/read", retry)["contents"][0]["text"],
        "file:///work"
    );
}
