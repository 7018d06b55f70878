//! The apps extension, with which a tool names an HTML view of its results.

use serde_json::{Value, json};

use crate::ToolSpec;

pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
/// Hosts and servers that predate `_meta.ui` use this key.
const FLAT_KEY: &str = "ui/resourceUri";

/// The extension's settings, for a client or a server.
pub fn settings() -> Value {
    json!({ "mimeTypes": [zmcp_plugin_api::wire::VIEW_TYPE] })
}

impl ToolSpec {
    /// The `ui://` URI of its view.
    pub fn view(&self) -> Option<&str> {
        let meta = self.other.get("_meta")?;
        let uri = meta["ui"]["resourceUri"]
            .as_str()
            .or(meta[FLAT_KEY].as_str());
        uri.filter(|uri| uri.starts_with("ui://"))
    }

    pub fn remove_view(&mut self) {
        if let Some(Value::Object(meta)) = self.other.get_mut("_meta") {
            meta.shift_remove(FLAT_KEY);
            if let Some(Value::Object(own)) = meta.get_mut("ui") {
                own.shift_remove("resourceUri");
            }
        }
    }

    /// Whether only a view is meant to call it, and not the model.
    pub fn is_only_for_views(&self) -> bool {
        let visibility =
            (self.other.get("_meta")).and_then(|meta| meta["ui"]["visibility"].as_array());
        visibility.is_some_and(|callers| callers.iter().all(|caller| caller != "model"))
    }
}
