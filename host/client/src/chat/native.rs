//! The strategy for a model with native tool calling.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    history::History,
    model::{Model, Reply},
    toolbox::{Toolbox, arguments_of, truncate_for_model},
};

pub async fn answer(
    model: &mut Model,
    toolbox: &mut Toolbox<'_>,
    history: &mut History,
) -> Result<()> {
    loop {
        // Once the call limit is reached, the model is offered no tools and so has to answer.
        let may_call = toolbox.has_calls_left();
        let tools: Vec<Value> = toolbox
            .functions()
            .map(|function| json!({ "type": "function", "function": function }))
            .collect();
        let request = if may_call {
            json!({ "tools": tools })
        } else {
            json!({})
        };
        let Reply { text, tool_calls } = model
            .continue_from(&toolbox.system_prompt(), history, request)
            .await?;
        if tool_calls.is_empty() || !may_call {
            history.push(json!({ "role": "assistant", "content": text }));
            return Ok(());
        }
        history.push(json!({ "role": "assistant", "content": text, "tool_calls": tool_calls }));
        for function in tool_calls.iter().map(|call| &call["function"]) {
            let name = function["name"].as_str().unwrap_or_default();
            let result = toolbox
                .call(name, &arguments_of(&function["arguments"]))
                .await?;
            let content = truncate_for_model(&result);
            history.push(json!({ "role": "tool", "tool_name": name, "content": content }));
        }
    }
}
