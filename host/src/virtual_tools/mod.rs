//! Virtual tools: what a model is shown in place of a raw tool, and how its call becomes the raw
//! one. Whatever is in doubt is refused.

mod arguments;
mod spec;

pub use arguments::{check_supplied, is_blank, raw_arguments, resolve};
use serde_json::Value;
pub use spec::derive_spec;

use crate::{config::VirtualTool, mask::Mask, schema::plain};

/// Has `mask` show the virtual tool's names in place of the raw ones.
pub fn hide_names(mask: Mask, own_name: &str, name: &str, tool: &VirtualTool) -> Mask {
    let mask = mask
        .renaming(own_name, name)
        .renaming(&tool.from.tool, name)
        .hiding(tool.protected());
    tool.rename
        .iter()
        .fold(mask, |mask, (shown, raw)| mask.renaming(raw, shown))
}

/// Has `mask` hide the strings and numbers in these values.
pub fn hide_values<'a>(mask: Mask, values: impl IntoIterator<Item = &'a Value>) -> Mask {
    values.into_iter().fold(mask, |mask, value| match value {
        Value::Array(items) => hide_values(mask, items),
        Value::Object(members) => hide_values(mask, members.values()),
        Value::String(_) | Value::Number(_) => mask.hiding([plain(value)]),
        Value::Bool(_) | Value::Null => mask,
    })
}
