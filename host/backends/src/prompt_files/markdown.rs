//! Parses a `.md` or `.txt` prompt.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use zmcp_common::{problem::Flaw, text};
use zmcp_plugin_api::wire::Role;
use zmcp_protocol::PromptArgument;

use super::{Body, Draft, Values, front_matter, slots::Slots, template::Template};

/// Claude Code's `$ARGUMENTS`, or VS Code's `${input:name}` with an optional `:hint`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$ARGUMENTS(?-u:\b)|\$\{input:([^:{}\s]+)(?::([^{}\n]*))?\}")
        .expect("a valid pattern")
});

pub fn parse(source: &str) -> Result<Draft, Flaw> {
    let (front, offset) = front_matter::parse(source)?;
    let rest = &source[offset..];
    // Trim the surrounding blank lines, but keep the first line's indentation.
    let blank_lines = &rest[..rest.len() - rest.trim_start().len()];
    let start = blank_lines.rfind('\n').map_or(0, |newline| newline + 1);
    let text = rest[start..].trim_end();
    if text.is_empty() {
        return Err(Flaw::new(
            text::line_at(source, offset),
            "the prompt has no text; write some",
        ));
    }
    let (arguments, body) = match front.arguments {
        Some((declared, line)) => {
            template(text, text::line_at(source, offset + start), declared, line)?
        }
        None => as_written(text, front.argument_hint),
    };
    Ok(Draft {
        name: front.name,
        title: front.title,
        description: front.description.or_else(|| super::first_line(text)),
        arguments,
        role: Role::User,
        body,
    })
}

fn template(
    text: &str,
    first_line: usize,
    declared: Vec<front_matter::Argument>,
    declared_on: usize,
) -> Result<(Vec<PromptArgument>, Body), Flaw> {
    let mut defaults = Values::new();
    let mut arguments = Vec::new();
    for front_matter::Argument {
        name,
        description,
        required,
        default,
        values,
    } in declared
    {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            let message =
                format!("a template cannot use the name `{name}`; keep to A-Z, a-z, 0-9 and `_`");
            return Err(Flaw::new(declared_on, message));
        }
        let required = required && default.is_none();
        defaults.extend(default.map(|default| (name.clone(), default)));
        arguments.push(PromptArgument {
            name,
            description,
            required,
            values,
            ..PromptArgument::default()
        });
    }
    super::check_distinct(&arguments, Some(declared_on))?;
    let template = Template::compile(text, first_line, &arguments, defaults)?;
    Ok((arguments, Body::Template(template)))
}

fn as_written(text: &str, argument_hint: Option<String>) -> (Vec<PromptArgument>, Body) {
    let (mut arguments, mut seen) = (Vec::new(), HashSet::new());
    let slots = Slots::find(text, &PLACEHOLDER, |found| {
        let name = found
            .get(1)
            .map_or("arguments", |name| name.as_str())
            .to_owned();
        if seen.insert(name.clone()) {
            let is_input = found.get(1).is_some();
            let description = if is_input {
                found.get(2).map(|hint| hint.as_str().to_owned())
            } else {
                argument_hint.clone()
            };
            arguments.push(PromptArgument {
                name: name.clone(),
                description,
                required: is_input,
                ..PromptArgument::default()
            });
        }
        Some(name)
    });
    (arguments, Body::Slots(slots))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_value_is_inserted_once_and_as_text(value in r"(\$ARGUMENTS|\$\{input:x\}|\{\{ x \}\}|\{%|<&>|\PC)+") {
            let values = Values::from([("x".to_owned(), value.clone())]);
            for source in ["[${input:x}]$ARGUMENTS", "---\narguments: [{name: x}]\n---\n[{{ x }}]"] {
                let text = match parse(source).unwrap().body {
                    Body::Slots(slots) => slots.fill(&values, usize::MAX),
                    Body::Template(template) => template.render(&values, usize::MAX).unwrap(),
                };
                prop_assert_eq!(text, Some(format!("[{value}]")));
            }
        }
    }
}
