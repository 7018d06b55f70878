//! Parses a `.md` or `.txt` prompt.

use zmcp_common::{problem::Flaw, text};
use zmcp_plugin_api::wire::Role;
use zmcp_protocol::PromptArgument;

use super::{
    Body, Dialect, Draft, Values,
    front_matter::{self, Arguments},
    placeholders::{self, Declared},
    template::Template,
};

pub fn parse(source: &str, dialect: &Dialect) -> Result<Draft, Flaw> {
    let (front, offset) = front_matter::parse(source)?;
    let rest = &source[offset..];
    // Trim the surrounding blank lines, but keep the first line's indentation.
    let blank_lines = &rest[..rest.len() - rest.trim_start().len()];
    let start = blank_lines.rfind('\n').map_or(0, |newline| newline + 1);
    let text = rest[start..].trim_end();
    if text.is_empty() {
        return Err(super::no_text(text::line_at(source, offset)));
    }
    let start = offset + start;
    let as_written = |names: &[String]| {
        let hint = front.argument_hint.as_deref();
        let found = placeholders::find(
            text,
            Declared {
                dialect,
                hint,
                names,
            },
        );
        let places = found
            .unfilled
            .iter()
            .map(|place| start + place.start..start + place.end);
        (
            found.arguments,
            Body::Slots(found.slots),
            super::unfilled(source, places),
        )
    };
    let (arguments, body, warning) = match front.arguments {
        Some((Arguments::OfTemplate(declared), line)) => {
            let (arguments, body) = template(text, text::line_at(source, start), declared, line)?;
            let words = text
                .match_indices("$ARGUMENTS")
                .map(|(at, found)| start + at..start + at + found.len());
            (arguments, body, super::unfilled(source, words))
        }
        Some((Arguments::Names(names), _)) => as_written(&names),
        None => as_written(&[]),
    };
    // Nearly all of fabric's patterns start with the same heading.
    let summary = match text.split_once('\n') {
        Some((heading, rest)) if *dialect == Dialect::Pattern && heading.starts_with('#') => rest,
        _ => text,
    };
    Ok(Draft {
        name: front.name,
        title: front.title,
        description: front.description.or_else(|| super::first_line(summary)),
        arguments,
        role: Role::User,
        body,
        warning,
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_value_is_inserted_once_and_as_text(value in r"(\$ARGUMENTS|\$0|\$x|\$\{input:x\}|\{\{ x \}\}|\{%|<&>|\PC)+") {
            let values = Values::from([("x".to_owned(), value.clone())]);
            for source in ["[${input:x}]$ARGUMENTS", "---\narguments: [x]\n---\n[$x]", "---\narguments: [{name: x}]\n---\n[{{ x }}]"] {
                let text = match parse(source, &Dialect::Plain).unwrap().body {
                    Body::Slots(slots) => slots.fill(&values, usize::MAX),
                    Body::Template(template) => template.render(&values, usize::MAX).unwrap(),
                };
                prop_assert_eq!(text, Some(format!("[{value}]")));
            }
        }

        #[test]
        fn without_values_only_the_placeholders_that_are_certain_leave_the_text(
            text in r"a(\$[0-9]|\$ARGUMENTS\[1\]|\$\{file\}|\{\{x\}\}|\\\$1|!`é`|```|[`\n ,5é])*a",
        ) {
            for dialect in [Dialect::Plain, Dialect::Pattern, Dialect::VsCode, Dialect::Skill("folder".into())] {
                let Body::Slots(slots) = parse(&text, &dialect).unwrap().body else { unreachable!() };
                prop_assert_eq!(slots.fill(&Values::new(), usize::MAX), Some(text.clone()));
            }
        }
    }
}
