//! Checks what the server sends against the specification's own JSON Schemas, if
//! `ZMCP_TEST_SCHEMAS` names a folder that has one `REVISION.json` for each revision.

use std::{
    collections::HashMap,
    env, fs,
    path::Path,
    sync::{LazyLock, Mutex},
};

use jsonschema::Validator;
use serde_json::{Value, json};

#[track_caller]
pub fn check_message(revision: &str, message: &Value) {
    // JSON-RPC demands this `null` if the id was unreadable, and the oldest schemas forbid it.
    let has_null_id =
        |each: &Value| each.get("id") == Some(&Value::Null) && revision < "2025-11-25";
    if !has_null_id(message)
        && !message
            .as_array()
            .is_some_and(|batch| batch.iter().any(has_null_id))
    {
        check(revision, "JSONRPCMessage", message);
    }
    if message.get("method").is_some() {
        check(
            revision,
            if message.get("id").is_some() {
                "ServerRequest"
            } else {
                "ServerNotification"
            },
            message,
        );
    }
}

#[track_caller]
pub fn check_result(revision: &str, method: &str, result: &Value) {
    let definition = match method {
        _ if result["resultType"] == "input_required" => "InputRequiredResult",
        _ if result["resultType"] == "task" => "Result",
        "completion/complete" => "CompleteResult",
        "server/discover" => "DiscoverResult",
        "initialize" => "InitializeResult",
        "tools/list" => "ListToolsResult",
        "tools/call" => "CallToolResult",
        "prompts/list" => "ListPromptsResult",
        "prompts/get" => "GetPromptResult",
        "resources/list" => "ListResourcesResult",
        "resources/templates/list" => "ListResourceTemplatesResult",
        "resources/read" => "ReadResourceResult",
        _ => "EmptyResult",
    };
    check(revision, definition, result);
}

#[track_caller]
fn check(revision: &str, definition: &str, value: &Value) {
    static VALIDATORS: LazyLock<Mutex<HashMap<String, &'static Validator>>> =
        LazyLock::new(Mutex::default);
    let Some(folder) = env::var_os("ZMCP_TEST_SCHEMAS") else {
        return;
    };
    let validator = *VALIDATORS
        .lock()
        .unwrap()
        .entry(format!("{revision} {definition}"))
        .or_insert_with(|| {
            let file = fs::read(Path::new(&folder).join(format!("{revision}.json"))).unwrap();
            let mut schema: Value = serde_json::from_slice(&file).unwrap();
            let definitions = if schema.get("$defs").is_some() {
                "$defs"
            } else {
                "definitions"
            };
            schema["$ref"] = json!(format!("#/{definitions}/{definition}"));
            Box::leak(Box::new(
                jsonschema::options()
                    .should_validate_formats(true)
                    .build(&schema)
                    .unwrap(),
            ))
        });
    if let Err(error) = validator.validate(value) {
        panic!(
            "not a {definition} of {revision}: {error} at {}",
            error.instance_path()
        );
    }
}
