//! Adapts tools and results to the older revisions. The rest of zmcp uses the shapes of 2026-07-28.

use serde::Deserialize;
use zmcp_plugin_api::wire::Block;

use crate::{Content, Output, Revision, ToolResult, ToolSpec, schema::portable};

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

pub fn output(output: &mut Output, revision: Revision) {
    match output {
        Output::Tool(result) => tool_result(result, revision),
        Output::Prompt { messages, .. } => {
            (messages.iter_mut()).for_each(|message| block(&mut message.content, revision));
        }
        Output::Resource { .. } | Output::Completion { .. } => {}
    }
}

fn tool_result(result: &mut ToolResult, revision: Revision) {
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

/// Replaces a content block that the revision does not support with text that describes it.
fn block(block: &mut Block, revision: Revision) {
    let text = match block {
        Block::Audio { mime_type, .. } if !revision.has_audio() => {
            format!("[A sound ({mime_type}), which this client's MCP revision cannot carry.]")
        }
        Block::ResourceLink { uri, name } if !revision.has_links() => format!("{name}: {uri}"),
        _ => return,
    };
    *block = Block::Text { text };
}
