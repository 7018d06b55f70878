//! Other people's servers, with the faults that real ones have.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use serde_json::{Value, json};

use super::{minimal_response, serve_routes, tool};
use crate::support::{Home, assert_mentions, text};

#[test]
fn half_an_emoji_arrives_as_a_replacement_character_in_both_directions() {
    let home = Home::with_plain("expose = ['*']");
    let mut client = home.serve();
    let member = r#""result":{"content":[{"type":"text","text":"cut \ud83d"}]}"#;
    assert_eq!(
        client.text("reply", json!({ "member": member })),
        "cut \u{fffd}"
    );

    let request = client.message(
        "tools/call",
        json!({ "name": "echo", "arguments": { "a": "HALF" } }),
    );
    client.send_line(request.to_string().replace("HALF", r"\ude00"));
    assert_mentions(&text(&client.receive()["result"]), &[r#""a":"\ufffd""#]);
}

#[test]
fn a_result_that_is_not_json_fails_its_call_at_once() {
    let home = Home::with_plain("expose = ['*']\ntimeout = '1h'");
    let mut client = home.serve();
    for member in [
        r#""result":{"structuredContent":NaN}"#,
        r#""result":7"#,
        r#""other":1"#,
    ] {
        assert_mentions(
            &client.error("reply", json!({ "member": member })),
            &["cannot pass on"],
        );
    }
    assert_eq!(
        client.error("reply", json!({ "member": r#""error":"plain words""# })),
        "plain words"
    );
    assert_eq!(
        client.call("reply", json!({ "member": r#""result":{}"# }))["content"],
        json!([])
    );
    assert_eq!(home.starts().len(), 1);
}

#[test]
fn log_lines_on_stdout_never_end_a_server() {
    let home = Home::with_plain("expose = ['*']");
    let mut client = home.serve();
    let lines = "a log line\n{\"id\":1,\"error\":\"a log entry\"}\n[info] é\n".repeat(2000);
    (0..5).for_each(|_| assert_eq!(client.text("print", json!({ "text": lines })), "printed"));
    assert_eq!(home.starts().len(), 1);
}

#[test]
fn a_list_is_served_once_despite_an_endless_cursor_and_malformed_entries() {
    let tools = json!([tool("echo", json!({})), { "name": "bare" }, 7, { "name": "titled", "title": 1, "inputSchema": {} }]);
    let home = Home::with_results(
        "expose = ['*']",
        json!({ "tools/list": { "tools": tools, "nextCursor": "again" } }),
    );
    assert_eq!(home.serve().tools(), ["echo"]);
    let problems = [
        "`bare` is skipped: it has no `inputSchema`",
        "`7` is skipped",
        "`titled`",
        "3 problems",
    ];
    assert_mentions(&home.run(&["check"]).stdout, &problems);
}

#[test]
fn a_server_that_ignores_the_probe_or_exits_on_it_is_served_and_not_probed_again() {
    for (habit, starts) in [("ignore", 2), ("exit", 3)] {
        let home = Home::with_plain(&format!("expose = ['echo']\nenv.UNKNOWN = '{habit}'"));
        home.run(&["list"]).output();
        home.serve().text("echo", json!({}));
        assert_eq!(home.starts().len(), starts);
    }
}

#[test]
fn an_expired_session_is_replaced_whether_the_server_says_404_or_400() {
    for (status, body, is_retried) in [
        (404, "", true),
        (400, "No valid session ID", true),
        (400, "", false),
    ] {
        let (session, calls) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let (current, counted) = (session.clone(), calls.clone());
        let handle = move |headers: HeaderMap, request: String| async move {
            let (request, id) = (
                serde_json::from_str::<Value>(&request).unwrap(),
                current.load(SeqCst).to_string(),
            );
            if request["method"] != "initialize"
                && headers
                    .get("mcp-session-id")
                    .is_none_or(|given| *given != id)
            {
                return (StatusCode::from_u16(status).unwrap(), body).into_response();
            }
            counted.fetch_add(usize::from(request["method"] == "tools/call"), SeqCst);
            (
                [("mcp-session-id", id.clone())],
                minimal_response(&request, &id),
            )
                .into_response()
        };
        let origin = serve_routes(|_| Router::new().route("/mcp", post(handle)));
        let home = Home::new();
        let mut client = home
            .configure(&[&format!(
                "[upstreams.remote]\nurl = '{origin}/mcp'\nexpose = ['*']"
            )])
            .serve();
        assert_eq!(client.text("remote", json!({})), "0");
        session.store(1, SeqCst);
        assert_eq!(client.call("remote", json!({}))["isError"], !is_retried);
        assert_eq!(client.text("remote", json!({})), "1");
        assert_eq!(calls.load(SeqCst), 2 + usize::from(is_retried));
    }
}

#[test]
fn data_that_breaks_its_output_schema_keeps_its_text_and_says_that_the_call_ran() {
    let mut reply = tool("reply", json!({}));
    reply["outputSchema"] = json!({ "type": "object", "required": ["count"] });
    let home = Home::with_results(
        "expose = ['*']",
        json!({ "tools/list": { "tools": [reply] } }),
    );
    let member =
        r#""result":{"content":[{"type":"text","text":"sent 2"}],"structuredContent":{"sent":2}}"#;
    let result = home.serve().call("reply", json!({ "member": member }));
    assert_mentions(
        result["content"][0]["text"].as_str().unwrap(),
        &["ran", "`count` is required"],
    );
    assert_eq!(
        (
            &result["content"][1]["text"],
            result.get("structuredContent")
        ),
        (&json!("sent 2"), None)
    );
}

#[test]
fn a_tool_that_runs_only_as_a_task_is_an_ordinary_one() {
    let mut slow = tool("slow", json!({}));
    slow["execution"] = json!({ "taskSupport": "required" });
    let home = Home::with_results(
        "expose = ['*']",
        json!({ "tools/list": { "tools": [slow] } }),
    );
    let mut client = home.serve();
    assert_eq!(client.listed("tools", "slow").get("execution"), None);
    assert_eq!(client.text("slow", json!({})), r#"{"taskId":"t1"}"#);
}

#[test]
fn old_and_sloppy_schemas_are_listed_in_a_form_that_every_client_takes() {
    let mut echo = tool(
        "echo",
        json!({ "required": ["undeclared"], "properties": {
            "either": { "type": ["string", "array"], "items": { "type": "integer" }, "minLength": 1, "description": "d" },
            "list": { "type": "array" },
            "map": { "type": "object" },
            "size": { "type": "number", "minimum": 0, "exclusiveMinimum": true },
            "filter[id]": { "enum": ["a"] },
        } }),
    );
    echo["outputSchema"] = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": { "pair": { "items": [{ "$ref": "#/definitions/a" }] } },
        "definitions": { "a": {} },
    });
    let home = Home::with_results(
        "expose = ['*']",
        json!({ "tools/list": { "tools": [echo] } }),
    );
    let mut client = home.serve();
    let listed = client.listed("tools", "echo");
    let either = json!([{ "type": "string", "minLength": 1 }, { "type": "array", "items": { "type": "integer" } }]);
    assert_eq!(
        listed["inputSchema"]["properties"],
        json!({
            "either": { "description": "d", "anyOf": either },
            "list": { "type": "array", "items": {} },
            "map": { "type": "object", "properties": {} },
            "size": { "type": "number", "exclusiveMinimum": 0 },
            "filter[id]": { "enum": ["a"], "type": "string" },
            "undeclared": {},
        })
    );
    assert_eq!(
        listed["outputSchema"],
        json!({ "type": "object", "properties": { "pair": { "prefixItems": [{ "$ref": "#/$defs/a" }] } }, "$defs": { "a": {} } })
    );
    assert_mentions(
        &client.error("echo", json!({ "undeclared": 1, "size": 0 })),
        &["`size`"],
    );
    assert_mentions(
        &home.run(&["check"]).stdout,
        &["the tool `echo`", "`filter[id]`"],
    );
}

#[test]
fn an_empty_string_counts_as_left_out_only_where_no_string_can_be() {
    let properties = json!({
        "count": { "type": "integer" },
        "maybe": { "anyOf": [{ "type": "array" }, { "type": "null" }] },
        "note": { "type": "string" },
        "code": { "anyOf": [{ "type": "string", "minLength": 2 }, { "type": "integer" }] },
    });
    let tools = json!([tool("echo", json!({ "properties": properties }))]);
    let home = Home::with_results(
        "expose = ['*']",
        json!({ "tools/list": { "tools": tools } }),
    );
    let mut client = home.serve();
    let received = client.text("echo", json!({ "count": "", "maybe": "", "note": "" }));
    assert_mentions(&received, &[r#""arguments":{"note":""}"#]);
    assert_mentions(&client.error("echo", json!({ "code": "" })), &["`code`"]);
}

#[test]
fn odd_lines_in_an_event_stream_and_a_refused_list_do_not_cost_a_server_its_tools() {
    let handle = |request: String| async move {
        let request: Value = serde_json::from_str(&request).unwrap();
        let mut response: Value =
            serde_json::from_str(&minimal_response(&request, "done").1).unwrap();
        match request["method"].as_str().unwrap() {
            "initialize" => response["result"]["capabilities"]["resources"] = json!({}),
            "tools/list" | "tools/call" => {}
            "notifications/initialized" => return StatusCode::ACCEPTED.into_response(),
            "resources/list" => return StatusCode::FORBIDDEN.into_response(),
            "resources/templates/list" => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            _ => return StatusCode::BAD_REQUEST.into_response(),
        }
        let stream = format!(
            "ping\nown: field\nretry: soon\nevent: a\nevent: message\ndata: {response}\n\n"
        );
        ([("content-type", "text/event-stream")], stream).into_response()
    };
    let origin = serve_routes(|_| Router::new().route("/mcp", post(handle)));
    let home = Home::new();
    home.configure(&[
        &format!("[upstreams.remote]\nurl = '{origin}/mcp'"),
        super::EVERYTHING,
    ]);
    assert_eq!(home.serve().text("remote", json!({})), "done");
    assert_mentions(
        &home.run(&["check"]).stdout,
        &["lists is skipped", "403", "500"],
    );
}
