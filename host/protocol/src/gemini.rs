//! Works around Gemini CLI's treatment of a result that has no structured content.
//!
//! If such a result starts with a text that is JSON, Gemini CLI takes that for its structured content.
//! The call then fails unless it is an object that fits the tool's output schema. Other clients are
//! spared the workaround, since several show a model the structured content in place of the text.

use serde::de::IgnoredAny;
use serde_json::{json, value::to_raw_value};
use zmcp_plugin_api::wire::Block;

use crate::{Content, ToolResult};

pub fn adapt(result: &mut ToolResult) {
    let Some(first) = (result.content.first()).filter(|_| result.structured_content.is_none())
    else {
        return;
    };
    let first = serde_json::to_value(first).unwrap_or_default();
    let Some(text) =
        (first["text"].as_str()).filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
    else {
        return;
    };
    if result.is_error {
        let text = "The tool failed:".to_owned();
        (result.content).insert(0, Content::Block(Block::Text { text }));
    } else if !text.trim_start().starts_with('{') {
        result.structured_content = to_raw_value(&json!({ "result": text })).ok();
    }
}
