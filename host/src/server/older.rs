//! Gives older revisions their shapes and error codes. The rest of the server thinks in 2026-07-28.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use zmcp_plugin_api::wire::{Block, InputRequest};

use super::random_token;
use crate::{
    protocol::{Code, Content, Revision, RpcError, ToolResult, ToolSpec},
    schema::portable,
    text::excerpt,
};

pub fn tool_spec(spec: &ToolSpec, revision: Revision) -> ToolSpec {
    let mut spec = spec.clone();
    spec.output_schema
        .take_if(|_| !revision.has_structured_content());
    spec.annotations.take_if(|_| !revision.has_tool_hints());
    if revision.has_handshake() {
        spec.input_schema = portable::flattened(&spec.input_schema);
    }
    spec
}

pub fn tool_result(result: &mut ToolResult, revision: Revision) {
    result.structured_content.take_if(|json| {
        !revision.has_structured_content()
            || revision.has_handshake() && !json.get().starts_with('{')
    });
    for content in &mut result.content {
        if let Content::Foreign(json) = content
            && (json["type"] == "audio" && !revision.has_audio()
                || json["type"] == "resource_link" && !revision.has_links())
            && let Ok(typed) = Block::deserialize(&*json)
        {
            *content = Content::Block(typed);
        }
        if let Content::Block(typed) = content {
            block(typed, revision);
        }
    }
}

/// A block that the revision lacks becomes a text that says what it was.
pub fn block(block: &mut Block, revision: Revision) {
    let text = match block {
        Block::Audio { mime_type, .. } if !revision.has_audio() => {
            format!("[A sound ({mime_type}), which this client's MCP revision cannot carry.]")
        }
        Block::ResourceLink { uri, name } if !revision.has_links() => format!("{name}: {uri}"),
        _ => return,
    };
    *block = Block::Text { text };
}

pub fn resource_not_found(uri: &str, revision: Revision) -> RpcError {
    let code = if revision.has_handshake() {
        Code::ResourceNotFound
    } else {
        Code::InvalidParams
    };
    let uri = excerpt(uri, 2000);
    RpcError::new(code, format!("Resource not found: {uri}")).with_data(json!({ "uri": uri }))
}

pub fn is_visit(params: &Map<String, Value>) -> bool {
    params.get("mode").is_some_and(|mode| mode == "url")
}

pub fn input_request(request: &mut InputRequest, revision: Revision) {
    if is_visit(&request.params) && revision.has_elicitation_ids() {
        request
            .params
            .insert("elicitationId".to_owned(), random_token().into());
    }
}

/// An older revision has only the code that the client itself would have answered with.
pub fn missing_capabilities(missing: Value, revision: Revision) -> RpcError {
    let code = if revision.has_handshake() {
        Code::MethodNotFound
    } else {
        Code::MissingCapability
    };
    RpcError::new(
        code,
        format!("This request needs capabilities that the client lacks: {missing}"),
    )
    .with_data(json!({ "requiredCapabilities": missing }))
}
