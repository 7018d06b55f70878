//! The plain form of a tool: a spec and a `Map -> Map` function.

use serde_json::Value;

use crate::{
    Context, Tool,
    output::{DataConverter, Outcome},
    wire::Reply,
};

/// A JSON object.
pub type Map = serde_json::Map<String, Value>;

impl Tool {
    /// Creates a tool from its spec, in the format of MCP's `tools/list`, and a function that maps
    /// the arguments to a result.
    ///
    /// If the returned map has no keys other than `content` (a string) and `error`, it is a text
    /// result. That result is a failure if `error` is `true`, `"true"` or an error message. Any
    /// other map is returned as structured data.
    ///
    /// ```
    /// use zmcp_plugin_api::{Map, Tool, Value, json, plugin};
    ///
    /// fn spec() -> Value {
    ///     json!({
    ///         "name": "shout",
    ///         "description": "Puts a text in capitals.",
    ///         "inputSchema": {
    ///             "type": "object",
    ///             "properties": { "text": { "type": "string" } },
    ///             "required": ["text"],
    ///         },
    ///     })
    /// }
    ///
    /// fn shout(arguments: Map) -> Map {
    ///     let text = arguments["text"].as_str().unwrap_or_default();
    ///     Map::from_iter([("content".into(), text.to_uppercase().into())])
    /// }
    ///
    /// plugin!(tools = [Tool::plain(spec(), shout)]);
    /// # fn main() {}
    /// ```
    pub fn plain(spec: Value, function: impl Fn(Map) -> Map + Send + Sync + 'static) -> Self {
        Self::plain_with_context(spec, move |arguments, _| function(arguments))
    }

    /// Like [`Tool::plain`], for a function that also takes the call's [`Context`].
    pub fn plain_with_context(
        spec: Value,
        function: impl Fn(Map, &Context) -> Map + Send + Sync + 'static,
    ) -> Self {
        Self::new(spec, move |arguments, context| {
            map_to_outcome(function(arguments, context))
        })
    }
}

fn map_to_outcome(map: Map) -> Outcome {
    as_text_result(&map).unwrap_or_else(|| DataConverter.convert(map))
}

fn as_text_result(map: &Map) -> Option<Outcome> {
    if map.keys().any(|key| key != "content" && key != "error") {
        return None;
    }
    let content = match map.get("content") {
        Some(content) => Some(content.as_str()?),
        None => None,
    };
    let error = match map.get("error") {
        None | Some(Value::Null | Value::Bool(false)) => "false",
        Some(Value::Bool(true)) => "true",
        Some(error) => error.as_str()?,
    };
    Some(match (content, error) {
        (content, "false" | "") => Ok(Reply::Text(content?.to_owned())),
        (None | Some(""), "true") => Err("The tool failed, and gave no reason.".to_owned()),
        (Some(text), "true") | (None | Some(""), text) => Err(text.to_owned()),
        (Some(content), message) => Err(format!("{message}\n{content}")),
    })
}
