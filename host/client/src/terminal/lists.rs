//! Shows a server's lists, and finds an entry by its name.

use std::io;

use anyhow::{Result, anyhow};
use console::{Alignment, measure_text_width, pad_str, truncate_str};
use serde_json::Value;
use zmcp_protocol::schema::Parameter;

use super::{bold, one_line, print_line, width};

/// A label wider than this does not widen the column. It shifts only its own row's description.
const WIDEST_COLUMN: usize = 44;

pub fn name_of(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

/// Finds an entry by name. The error suggests the most similar name.
pub fn find<'a>(kind: &str, name: &str, entries: &'a [Value]) -> Result<&'a Value> {
    entries
        .iter()
        .find(|entry| name_of(entry) == name)
        .ok_or_else(|| {
            let likeness = |entry: &&Value| {
                strsim::jaro_winkler(&name.to_lowercase(), &name_of(entry).to_lowercase())
            };
            match entries
                .iter()
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
            {
                Some(nearest) if likeness(&nearest) > 0.6 => anyhow!(
                    "there is no {kind} `{name}`; did you mean `{}`?",
                    name_of(nearest)
                ),
                _ => anyhow!("there is no {kind} `{name}`"),
            }
        })
}

pub fn print_tools(tools: &[Value]) -> io::Result<()> {
    table("Tools", tools, |tool| {
        signature(
            tool,
            Parameter::all_of(&tool["inputSchema"])
                .iter()
                .map(|parameter| (parameter.name, parameter.is_required)),
        )
    })
}

pub fn print_prompts(prompts: &[Value]) -> io::Result<()> {
    table("Prompts", prompts, |prompt| {
        let arguments = prompt["arguments"].as_array().into_iter().flatten();
        signature(
            prompt,
            arguments.map(|argument| (name_of(argument), argument["required"] == true)),
        )
    })
}

/// `resources` may include resource templates.
pub fn print_resources(resources: &[Value]) -> io::Result<()> {
    table("Resources", resources, |resource| {
        resource["uri"]
            .as_str()
            .or(resource["uriTemplate"].as_str())
            .unwrap_or_default()
            .to_owned()
    })
}

pub fn print_skills(skills: &[Value]) -> io::Result<()> {
    let described = Vec::from_iter(skills.iter().map(|skill| skill["frontmatter"].clone()));
    table("Skills", &described, |skill| name_of(skill).to_owned())
}

fn signature<'a>(entry: &Value, arguments: impl Iterator<Item = (&'a str, bool)>) -> String {
    let arguments: Vec<String> = arguments
        .map(|(name, is_required)| format!("{name}{}", if is_required { "" } else { "?" }))
        .collect();
    format!("{}({})", name_of(entry), arguments.join(", "))
}

fn table(heading: &str, entries: &[Value], label: impl Fn(&Value) -> String) -> io::Result<()> {
    print_line(bold(&format!("{heading} ({})", entries.len())))?;
    let labels: Vec<String> = entries
        .iter()
        .map(|entry| one_line(&label(entry)))
        .collect();
    let column = labels
        .iter()
        .map(|label| measure_text_width(label))
        .filter(|&width| width <= WIDEST_COLUMN)
        .max()
        .unwrap_or(0);
    for (label, entry) in labels.iter().zip(entries) {
        let about = entry["description"]
            .as_str()
            .or(entry["mimeType"].as_str())
            .unwrap_or_default();
        let (label, about) = (
            pad_str(label, column, Alignment::Left, None),
            one_line(about.split("\n\n").next().unwrap_or_default()),
        );
        // Users copy the label, so only the description is truncated to fit.
        let room = width().map_or(usize::MAX, |width| {
            width.saturating_sub(measure_text_width(&label) + 4)
        });
        let about = if room < 10 {
            "".into()
        } else {
            truncate_str(&about, room, "…")
        };
        print_line(format!("  {label}  {about}").trim_end())?;
    }
    Ok(())
}
