//! Adapts tools and results to the older revisions. The rest of zmcp uses the shapes of 2026-07-28.

use serde_json::value::{RawValue, to_raw_value};
use zmcp_plugin_api::wire::Block;

use crate::{Content, Members, Output, Revision, ToolResult, ToolSpec, schema::portable};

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
        Output::Foreign(members) if !revision.has_links() => foreign_messages(members, revision),
        Output::Foreign(_) | Output::Resource { .. } | Output::Completion { .. } => {}
    }
}

fn tool_result(result: &mut ToolResult, revision: Revision) {
    result.structured_content.take_if(|json| {
        !revision.has_structured_content()
            || revision.has_handshake() && !json.get().starts_with('{')
    });
    for content in &mut result.content {
        if let Content::Foreign(json) = content {
            foreign_block(json, revision);
        }
        if let Content::Block(typed) = content {
            block(typed, revision);
        }
    }
}

fn foreign_messages(result: &mut Members, revision: Revision) {
    if let Some(json) = result.get_mut("messages")
        && let Ok(mut messages) = serde_json::from_str::<Vec<Members>>(json.get())
    {
        let contents = messages
            .iter_mut()
            .filter_map(|each| each.get_mut("content"));
        contents.for_each(|content| foreign_block(content, revision));
        *json = to_raw_value(&messages).expect("messages are plain JSON");
    }
}

fn foreign_block(json: &mut Box<RawValue>, revision: Revision) {
    if !revision.has_links()
        && let Ok(mut typed @ (Block::Audio { .. } | Block::ResourceLink { .. })) =
            serde_json::from_str(json.get())
    {
        block(&mut typed, revision);
        if let Block::Text { .. } = typed {
            *json = to_raw_value(&typed).expect("a block is plain JSON");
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
