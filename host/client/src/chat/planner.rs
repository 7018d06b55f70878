//! The strategy for a model without tool calling: it is shown the catalogue, and returns a small
//! JSON decision.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{
    history::History,
    model::Model,
    toolbox::{Toolbox, arguments_of, truncate_for_model},
};
use crate::terminal::name_of;

const NO_TOOL: &str = "none";
/// Each opening brace is tried as the start of the decision, up to this many.
const MAX_STARTS: usize = 64;

const TASK: &str = r#"Decide whether one of these tools is needed next for the user's last question.
Reply with JSON alone: {"tool": "its name", "arguments": {...}}.
Where none fits, or the results so far are enough, reply {"tool": "none", "arguments": {}}.
The tools:"#;

type Decision = (String, Map<String, Value>);

pub async fn answer(
    model: &mut Model,
    toolbox: &mut Toolbox<'_>,
    history: &mut History,
) -> Result<()> {
    let system = toolbox
        .functions()
        .fold(TASK.to_owned(), |system, function| {
            format!("{system}\n{function}")
        });
    let names: Vec<&str> = toolbox.tools.iter().map(name_of).chain([NO_TOOL]).collect();
    let properties =
        json!({ "tool": { "type": "string", "enum": names }, "arguments": { "type": "object" } });
    let request = json!({ "format": { "type": "object", "properties": properties, "required": ["tool", "arguments"] } });
    let mut made: Vec<Decision> = Vec::new();
    while toolbox.has_calls_left() {
        let reply = model
            .continue_from(&system, history, request.clone())
            .await?;
        // A small model often repeats a call whose result it has just received.
        let Some(decision) = extract_decision(&reply.text)
            .filter(|decision| decision.0 != NO_TOOL && !made.contains(decision))
        else {
            break;
        };
        let (name, arguments) = &decision;
        let result = truncate_for_model(&toolbox.call(name, arguments).await?);
        history.push(json!({ "role": "user", "content": format!("[The tool {name} was called with {}. Its result: {result}]", json!(arguments)) }));
        made.push(decision);
    }
    let reply = model
        .continue_from(&toolbox.system_prompt(), history, json!({}))
        .await?;
    history.push(json!({ "role": "assistant", "content": reply.text }));
    Ok(())
}

/// Finds the decision among code fences and prose, which some models add despite the `format`.
fn extract_decision(text: &str) -> Option<Decision> {
    text.match_indices('{')
        .take(MAX_STARTS)
        .find_map(|(start, _)| {
            let object: Value = serde_json::Deserializer::from_str(&text[start..])
                .into_iter()
                .next()?
                .ok()?;
            let name = object.get("tool").or(object
                .get("name")
                .filter(|_| object.get("arguments").is_some()))?;
            Some((
                name.as_str().unwrap_or(NO_TOOL).to_owned(),
                arguments_of(&object["arguments"]),
            ))
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_decision_is_found_in_any_chatter(before in r#"(```json\n|[{}"a-z ])*"#, after in ".*", text in ".*") {
            let decision = json!({ "tool": "echo", "arguments": { "message": text } });
            let expected = ("echo".to_owned(), arguments_of(&decision["arguments"]));
            let reply = format!("{before}\n{decision:#}{after}");
            prop_assert_eq!(extract_decision(&reply), Some(expected));
        }
    }
}
