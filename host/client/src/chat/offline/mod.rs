//! The strategy with no model: fixed rules, based on each tool's name, description and schema.
//!
//! A tool is chosen if the question contains its keywords and supplies its required arguments. If
//! in doubt, no tool is chosen.

mod arguments;
mod words;

use anyhow::Result;
use serde_json::{Map, Value};
use zmcp_protocol::schema::plain;

use self::words::Word;
use super::toolbox::Toolbox;
use crate::terminal::{name_of, print_line, safe};

/// The score for matching one word of a tool's name, which is also the minimum score for choosing a
/// tool. Matching a word of its description scores one.
const NAME_SCORE: usize = 3;

pub async fn answer(question: &str, toolbox: &mut Toolbox<'_>) -> Result<()> {
    let Some((name, arguments)) = route(question, &toolbox.tools) else {
        return Ok(print_line(
            "No tool fits that, and there is no model to ask. Name a tool and its arguments; /tools lists them.",
        )?);
    };
    let result = toolbox.call(&name, &arguments).await?;
    let fields = serde_json::from_str::<Map<String, Value>>(&result)
        .ok()
        .filter(|fields| !fields.is_empty());
    let lines = fields.map(|fields| {
        fields
            .iter()
            .map(|(key, value)| format!("{key}: {}", plain(value)))
            .collect::<Vec<_>>()
    });
    Ok(print_line(safe(
        &lines.map_or(result, |lines| lines.join("\n")),
    ))?)
}

fn route(question: &str, tools: &[Value]) -> Option<(String, Map<String, Value>)> {
    let asked = words::of(question);
    let candidates = tools.iter().filter_map(|tool| {
        let name = words::of(&words::split_identifier(name_of(tool)));
        let description = words::of(tool["description"].as_str().unwrap_or_default());
        let first_of = |word: &Word| {
            asked
                .iter()
                .find(|asked| asked.normalized == word.normalized)
        };
        let named: Vec<&Word> = name.iter().filter_map(first_of).collect();
        let described = asked
            .iter()
            .filter(|asked| {
                description
                    .iter()
                    .any(|word| word.normalized == asked.normalized)
            })
            .count();
        let score = named.len() * NAME_SCORE + described;
        // The arguments follow the words that name the tool.
        let (start, end) = (
            named.iter().map(|word| word.start).min(),
            named.iter().map(|word| word.end).max().unwrap_or(0),
        );
        let arguments =
            arguments::find(question, end, &tool["inputSchema"]).filter(|_| score >= NAME_SCORE)?;
        // The earliest match wins, since it is the verb: "echo hello" is not a greeting.
        Some((
            (
                std::cmp::Reverse(start.unwrap_or(usize::MAX)),
                score,
                std::cmp::Reverse(name.len()),
            ),
            tool,
            arguments,
        ))
    });
    candidates
        .max_by_key(|(rank, ..)| *rank)
        .map(|(_, tool, arguments)| (name_of(tool).to_owned(), arguments))
}
