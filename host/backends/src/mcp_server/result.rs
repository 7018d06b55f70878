//! Turns a server's result or error into a backend's, changing as little as possible.

use serde_json::value::{RawValue, to_raw_value};
use zmcp_client::RpcError;
use zmcp_pipeline::{Operation, Response};
use zmcp_plugin_api::wire::Block;
use zmcp_protocol::{CallError, Content, ErrorKind, InputRequired, Members, Output, ToolResult};

pub fn malformed() -> CallError {
    ErrorKind::InvalidResult.failed("The service behind this tool sent a result that zmcp cannot pass on. The call may have run.")
}

pub fn read(operation: Operation<'_>, result: &RawValue) -> Result<Response, CallError> {
    let mut members: Members = serde_json::from_str(result.get()).map_err(|_| malformed())?;
    // These describe the message between the server and zmcp, which writes its own.
    let [kind, ..] = ["resultType", "ttlMs", "cacheScope"].map(|key| members.shift_remove(key));
    if kind.is_some_and(|kind| !["\"complete\"", "null"].contains(&kind.get())) {
        let asked = InputRequired::read(result)
            .ok()
            .flatten()
            .ok_or_else(malformed)?;
        return Ok(Response::NeedsInput {
            requests: asked.requests,
            state: asked.state.into(),
        });
    }
    remove_own_meta(&mut members);
    let required = match operation {
        Operation::CallTool { .. } => {
            return Ok(Response::Done(Output::Tool(tool_result(members)?)));
        }
        Operation::GetPrompt { .. } => "messages",
        Operation::ReadResource { .. } => "contents",
        Operation::CompletePrompt { .. } | Operation::CompleteResource { .. } => "completion",
    };
    members.retain(|key, value| key != "description" || value.get() != "null");
    let output = members
        .contains_key(required)
        .then_some(Output::Foreign(members));
    output.map(Response::Done).ok_or_else(malformed)
}

/// Removes what describes the session between the server and zmcp.
fn remove_own_meta(result: &mut Members) {
    let meta = result.shift_remove("_meta");
    let mut meta: Members =
        (meta.and_then(|meta| serde_json::from_str(meta.get()).ok())).unwrap_or_default();
    meta.shift_remove("io.modelcontextprotocol/serverInfo");
    meta.shift_remove("io.modelcontextprotocol/related-task");
    if !meta.is_empty() {
        result.extend(to_raw_value(&meta).map(|meta| ("_meta".to_owned(), meta)));
    }
}

fn tool_result(mut other: Members) -> Result<ToolResult, CallError> {
    let [content, structured_content, is_error] =
        ["content", "structuredContent", "isError"].map(|key| {
            other
                .shift_remove(key)
                .filter(|value| value.get() != "null")
        });
    let blocks: Vec<Box<RawValue>> =
        serde_json::from_str(content.as_deref().map_or("[]", RawValue::get))
            .map_err(|_| malformed())?;
    // Some clients show the model only the text.
    let text = (structured_content.as_ref().filter(|_| blocks.is_empty())).map(|json| {
        Content::Block(Block::Text {
            text: json.get().to_owned(),
        })
    });
    Ok(ToolResult {
        content: blocks
            .into_iter()
            .map(Content::Foreign)
            .chain(text)
            .collect(),
        structured_content,
        is_error: is_error.is_some_and(|flag| flag.get() == "true"),
        other,
    })
}

pub fn from_error(operation: Operation<'_>, error: RpcError) -> Result<Response, CallError> {
    let RpcError {
        code,
        mut message,
        data,
    } = error;
    Err(match (code, operation) {
        (RpcError::MISSING_CAPABILITY, _) if data["requiredCapabilities"].is_object() => {
            CallError::missing_capabilities(data["requiredCapabilities"].clone())
        }
        (RpcError::URL_ELICITATION_REQUIRED, _) => {
            let visits = data["elicitations"].as_array().into_iter().flatten();
            for url in visits.filter_map(|visit| visit["url"].as_str()) {
                message += &format!("\nThe user must first visit {url}");
            }
            ErrorKind::ToolError.failed(message)
        }
        (_, Operation::CallTool { .. }) => ErrorKind::ToolError.failed(message),
        (
            RpcError::RESOURCE_NOT_FOUND | RpcError::INVALID_PARAMS,
            Operation::ReadResource { uri, .. },
        ) => CallError::resource_not_found(uri),
        (
            RpcError::METHOD_NOT_FOUND,
            Operation::CompletePrompt { .. } | Operation::CompleteResource { .. },
        ) => {
            return Ok(Response::Done(Output::suggestions(&[])));
        }
        (RpcError::INVALID_PARAMS, _) => CallError::invalid_params(message),
        _ => ErrorKind::ToolError.failed(message),
    })
}
