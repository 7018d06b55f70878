//! Tools with hand-written schemas, as each client must see them and may call them.

use serde_json::json;

use crate::support::{
    Home, assert_mentions,
    http::{initialize, request},
};

#[test]
fn a_branching_root_is_listed_flat_for_older_clients_and_still_enforced() {
    let home = Home::with(&["handwritten"]);
    let latest = home.serve().listed("tools", "branching");
    assert_eq!(
        latest["inputSchema"]["oneOf"][1]["required"],
        json!(["email"])
    );

    let mut client = home.serve_in("2025-11-25");
    assert_eq!(
        client.listed("tools", "branching")["inputSchema"],
        json!({
            "type": "object",
            "properties": { "id": { "type": "integer" }, "email": { "type": "string" } },
            "required": [],
            "description": r#"Give one of these sets of arguments: ["id"], ["email"]."#,
        })
    );
    assert_eq!(
        client.text("branching", json!({ "id": "7" })),
        r#"{"id":7}"#
    );
    assert_mentions(
        &client.error("branching", json!({})),
        &["`id` is required", "`email` is required"],
    );
    client.error("branching", json!({ "id": 7, "email": "a@example.test" }));
}

#[test]
fn a_required_argument_that_may_be_null_stays_required_and_is_never_filled_in() {
    let home = Home::with(&["handwritten"]);
    let mut client = home.serve();
    assert_eq!(
        client.listed("tools", "nullable")["inputSchema"],
        json!({
            "type": "object",
            "properties": {
                "tags": { "type": "array", "items": { "type": "string" } },
                "count": { "type": "integer", "minimum": 0 },
                "due": { "anyOf": [{ "type": "string", "format": "date" }, { "type": "null" }] },
            },
            "required": ["due"],
        })
    );
    assert_mentions(&client.error("nullable", json!({})), &["`due` is required"]);
    let nulls = json!({ "tags": null, "due": null });
    assert_eq!(
        client.call("nullable", nulls.clone())["structuredContent"],
        nulls
    );
    assert_mentions(
        &client.error("nullable", json!({ "count": -1, "due": null })),
        &["`count`"],
    );
}

#[test]
fn a_recursive_schema_keeps_its_keywords_and_strings_are_coerced_through_it() {
    let home = Home::with(&["handwritten"]);
    let mut client = home.serve_in("2025-06-18");
    let schema = client.listed("tools", "tree")["inputSchema"].take();
    let keywords: Vec<_> = schema.as_object().unwrap().keys().collect();
    assert_eq!(
        keywords,
        [
            "$schema",
            "type",
            "properties",
            "additionalProperties",
            "if",
            "then",
            "else",
            "$defs"
        ]
    );
    assert_eq!(schema["$defs"]["node"]["$anchor"], "node");

    let root =
        json!({ "size": "890", "code": "007", "children": [{ "open": "true", "code": "1" }] });
    let result = client.call("tree", json!({ "root": root.to_string() }));
    let expected = json!({ "root": { "size": 890, "code": "007", "children": [{ "open": true, "code": "1" }] } });
    assert_eq!(result["structuredContent"], expected);
    assert_eq!(result["content"][0]["text"], expected.to_string());
}

#[test]
fn a_string_is_not_coerced_where_that_would_lose_something() {
    let home = Home::with(&["handwritten"]);
    let mut client = home.serve();
    for size in ["007", "1,5", "12345678901234567890123456789", "NaN", "true"] {
        let error = client.error("tree", json!({ "root": { "size": size } }));
        assert_mentions(&error, &["`root.size`", "number"]);
    }
}

#[test]
fn check_names_the_client_that_would_refuse_a_tool() {
    assert_mentions(
        &Home::with(&["handwritten"]).check_expecting(2),
        &[
            "`dotted.name`: Claude Desktop",
            "longlong`: OpenAI's API refuses its name",
        ],
    );
}

#[test]
fn only_gemini_cli_gets_structured_content_for_a_text_that_is_json() {
    let home = Home::with(&["hello"]);
    let server = home.serve_http();
    let echo = |name: &str, text: &str| {
        let mut handshake = initialize("2025-11-25", json!({}));
        handshake["params"]["clientInfo"]["name"] = name.into();
        let session = server
            .post("/mcp", handshake)
            .send()
            .header("mcp-session-id");
        let call = json!({ "name": "echo", "arguments": { "message": text } });
        let call = server.post("/mcp", request("tools/call", call));
        let reply = call.header("mcp-session-id", &session).send().text();
        let mut result = reply.parse::<serde_json::Value>().unwrap()["result"].take();
        assert_eq!(result["content"][0]["text"], text);
        result["structuredContent"].take()
    };
    for text in ["41.75", "[\n1\n]", "null", "\"a\"", " true "] {
        assert_eq!(
            echo("gemini-cli-mcp-client", text),
            json!({ "result": text })
        );
        assert!(echo("claude-code", text).is_null());
    }
    assert!(echo("gemini-cli-mcp-client", "41 apples").is_null());
}
