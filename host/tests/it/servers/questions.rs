//! Elicitation, sampling and roots, between servers and clients of different revisions.

use std::thread;

use serde_json::{Value, json};

use crate::support::{
    CALLERS, Client, Home, HttpServer, LATEST, assert_mentions, eventually, text,
};

fn all_capabilities() -> Value {
    json!({ "elicitation": {}, "sampling": {}, "roots": {} })
}

fn elicitation(message: &str) -> Value {
    let params =
        json!({ "message": message, "requestedSchema": { "type": "object", "properties": {} } });
    json!({ "method": "elicitation/create", "params": params })
}

fn capable_client(home: &Home, revision: &'static str) -> Client {
    let mut client = home.serve();
    client.capabilities = all_capabilities();
    client.tools();
    if revision != LATEST {
        client.initialize(revision);
    }
    client
}

/// Makes a call, gives `answer` to each question, and returns the result's text and the questions.
pub fn call_answering(
    client: &mut Client,
    tool: &str,
    arguments: Value,
    answer: &Value,
) -> (String, Vec<Value>) {
    let (mut params, mut questions) = (json!({ "name": tool, "arguments": arguments }), Vec::new());
    client.send("tools/call", params.clone());
    loop {
        let message = client.receive();
        if message.get("method").is_some() {
            client.send_line(json!({ "jsonrpc": "2.0", "id": message["id"], "result": answer }));
            questions.push(message);
        } else if let Some(requests) = message["result"]["inputRequests"].as_object() {
            params["inputResponses"] = requests.keys().map(|key| (key, answer.clone())).collect();
            params["requestState"] = message["result"]["requestState"].clone();
            questions.extend(requests.values().cloned());
            client.send("tools/call", params.clone());
        } else {
            return (text(&message["result"]), questions);
        }
    }
}

#[test]
fn an_older_servers_questions_reach_clients_of_both_kinds() {
    let home = Home::with_plain("expose = ['*']");
    let sampling =
        json!({ "method": "sampling/createMessage", "params": { "messages": [], "maxTokens": 5 } });
    let sample =
        json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "a" } });
    for revision in [LATEST, "2025-11-25", "2025-06-18"] {
        let mut client = capable_client(&home, revision);
        for (request, answer) in [
            (
                elicitation("Sure?"),
                json!({ "action": "accept", "content": {} }),
            ),
            (sampling.clone(), sample.clone()),
            (
                json!({ "method": "roots/list", "params": {} }),
                json!({ "roots": [{ "uri": "file:///a" }] }),
            ),
        ] {
            let (received, questions) =
                call_answering(&mut client, "ask", json!({ "request": request }), &answer);
            assert_eq!(received, answer.to_string());
            assert_eq!(
                (questions.len(), &questions[0]["params"]),
                (1, &request["params"])
            );
        }
    }
}

#[test]
fn a_newer_servers_question_reaches_an_older_client() {
    let home = Home::new();
    home.configure(&[&home.stdio_upstream("orders", "new"), "expose = ['*']"]);
    let mut client = capable_client(&home, "2025-06-18");
    let (received, _) = call_answering(
        &mut client,
        "listProducts",
        json!({ "orderStatus": "ask" }),
        &json!({ "roots": [] }),
    );
    assert_eq!(received, r#"["asked",{"where":{"roots":[]}}]"#);
}

#[test]
fn a_server_is_told_when_the_client_cannot_answer() {
    let home = Home::with_plain("expose = ['*']");
    assert_mentions(
        &home
            .serve()
            .text("ask", json!({ "request": elicitation("Sure?") })),
        &["-32601"],
    );
}

#[test]
fn an_answer_is_used_only_once() {
    let home = Home::with_plain("expose = ['*']");
    let mut client = capable_client(&home, LATEST);
    let mut params = json!({ "name": "ask", "arguments": { "request": elicitation("Sure?") } });
    params["requestState"] = client.result("tools/call", params.clone())["requestState"].take();
    params["inputResponses"] = json!({ "question": { "action": "decline" } });
    assert_mentions(
        &text(&client.result("tools/call", params.clone())),
        &["decline"],
    );
    assert_mentions(
        &text(&client.result("tools/call", params)),
        &["no longer waiting"],
    );
}

/// Makes one round of a call, as a caller whose client can answer everything.
fn round(server: &HttpServer, token: &str, mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = all_capabilities();
    server
        .with_token(token)
        .stateless("tools/call", params)
        .send()
        .json(200)["result"]
        .take()
}

#[test]
fn callers_who_ask_at_the_same_time_each_get_their_own_question() {
    let home = Home::with_plain(&format!("expose = ['*']\n{CALLERS}"));
    let server = home.serve_http();
    let converse = |token: &str| {
        for _ in 0..20 {
            let mut params =
                json!({ "name": "ask", "arguments": { "request": elicitation(token) } });
            let asked = round(&server, token, params.clone());
            assert_eq!(
                asked["inputRequests"]["question"]["params"]["message"], token,
                "{asked}"
            );
            params["requestState"] = asked["requestState"].clone();
            params["inputResponses"] =
                json!({ "question": { "action": "accept", "content": { "from": token } } });
            assert_mentions(&text(&round(&server, token, params)), &[token]);
        }
    };
    thread::scope(|scope| {
        ["token-of-a", "token-of-b"]
            .map(|token| scope.spawn(move || converse(token)))
            .map(drop)
    });
}

#[test]
fn a_question_that_could_be_another_callers_is_not_asked() {
    for auth in [CALLERS, ""] {
        let home = Home::with_plain(&format!("expose = ['*']\n{auth}"));
        let server = home.serve_http();
        let wait = |until: &str| json!({ "name": "wait", "arguments": { "arrived": "arrived", "until": until } });
        // From now on this tool is known not to ask, so its calls overlap with those of other callers.
        round(&server, "token-of-a", wait("starts"));
        std::fs::remove_file(home.path("arrived")).unwrap();
        thread::scope(|scope| {
            let waiting = scope.spawn(|| round(&server, "token-of-a", wait("done")));
            eventually("the first call runs", || home.path("arrived").exists());
            let asking = server
                .with_token("token-of-b")
                .call("ask", json!({ "request": elicitation("B's secret") }));
            assert_mentions(
                &text(&asking.send().json(200)["result"]),
                &["cannot tell which caller"],
            );
            home.write("done", "");
            assert_eq!(text(&waiting.join().unwrap()), "waited");
        });
    }
}

#[test]
fn a_server_that_asks_for_roots_when_it_starts_gets_the_clients_current_ones() {
    let roots = |uri: &str| json!({ "roots": [{ "uri": uri }] });
    for (habit, revision) in [
        ("always", LATEST),
        ("always", "2025-06-18"),
        ("once", LATEST),
    ] {
        let home = Home::with_plain(&format!("expose = ['*']\nenv.ROOTS = '{habit}'"));
        // The first run has a cold cache, and the second a warm one.
        for _ in 0..2 {
            let mut client = capable_client(&home, revision);
            for uri in ["file:///a", "file:///b"]
                .into_iter()
                .take(if habit == "once" { 1 } else { 2 })
            {
                let (status, _) = call_answering(&mut client, "status", json!({}), &roots(uri));
                assert_eq!(
                    serde_json::from_str::<Value>(&status).unwrap()["state"]["roots"],
                    roots(uri)
                );
            }
        }
    }
}

#[test]
fn roots_never_replace_a_folder_in_the_command_and_never_come_from_a_remote_caller() {
    let home = Home::with_plain("expose = ['*']\nenv.ROOTS = 'always'");
    let status = text(&round(&home.serve_http(), "", json!({ "name": "status" })));
    assert_mentions(&status, &[r#""roots":{"roots":[]}"#]);

    home.configure(&[&home.config_text().replacen("\"]", "\", 'prompts']", 1)]);
    let status = capable_client(&home, LATEST).plain_status();
    assert_eq!(status["state"]["roots"], json!({ "roots": [] }));
}

#[test]
fn a_late_request_for_the_sessions_roots_is_not_taken_for_a_remote_callers_question() {
    let home = Home::with_plain("expose = ['*']\nenv.ROOTS = 'late'");
    home.run(&["list"]).output();
    let server = home.serve_http();
    thread::scope(|scope| {
        let wait =
            json!({ "name": "wait", "arguments": { "arrived": "arrived", "until": "done" } });
        let waiting = scope.spawn(|| round(&server, "", wait));
        eventually("the first call runs", || home.path("arrived").exists());
        thread::sleep(std::time::Duration::from_millis(200));
        home.write("done", "");
        assert_eq!(text(&waiting.join().unwrap()), "waited");
    });
    assert_mentions(
        &text(&round(&server, "", json!({ "name": "status" }))),
        &[r#""roots":{"roots":[]}"#],
    );
}
