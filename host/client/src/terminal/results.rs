//! Turns results into text for a person or a model. The text is not yet safe to print.

use bytesize::ByteSize;
use serde_json::Value;

pub fn text_of_result(result: &Value) -> String {
    match (
        each(&result["content"], text_of_block),
        result.get("structuredContent"),
    ) {
        (text, Some(structured)) if text.is_empty() => format!("{structured:#}"),
        (text, _) => text,
    }
}

pub fn text_of_messages(prompt: &Value) -> String {
    each(&prompt["messages"], |message| {
        format!(
            "{}: {}",
            text(&message["role"]),
            text_of_block(&message["content"])
        )
    })
}

pub fn text_of_contents(read: &Value) -> String {
    each(&read["contents"], text_of_resource)
}

fn text_of_block(block: &Value) -> String {
    match text(&block["type"]) {
        "text" => text(&block["text"]).to_owned(),
        "resource" => text_of_resource(&block["resource"]),
        "resource_link" => format!("[link: {}]", text(&block["uri"])),
        _ => binary(block, "data"),
    }
}

fn text_of_resource(resource: &Value) -> String {
    resource["text"]
        .as_str()
        .map_or_else(|| binary(resource, "blob"), str::to_owned)
}

fn binary(holder: &Value, key: &str) -> String {
    let bytes = text(&holder[key]).trim_end_matches('=').len() as u64 * 3 / 4;
    format!(
        "[{}, {}]",
        holder["mimeType"].as_str().unwrap_or("binary"),
        ByteSize(bytes)
    )
}

fn each(list: &Value, to_text: impl Fn(&Value) -> String) -> String {
    list.as_array()
        .into_iter()
        .flatten()
        .map(to_text)
        .collect::<Vec<_>>()
        .join("\n")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
