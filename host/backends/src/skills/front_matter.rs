//! Reads the front matter of a `SKILL.md`. Unlike a prompt's, all of it must be valid YAML, because a
//! client parses it again and compares the two.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};
use zmcp_common::{problem::Flaw, text};

use crate::prompt_files::front_matter::explain;

const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 1024;

static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?msR)\A\s*^---[ \t]*$(.*?)^---[ \t]*$").expect("a valid pattern")
});
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[\p{Ll}\p{Lo}\p{N}]+(-[\p{Ll}\p{Lo}\p{N}]+)*$").expect("a valid pattern")
});

/// Returns the keys, among which `name` and `description` are strings, and a warning if there is one.
pub fn parse(source: &str) -> Result<(Map<String, Value>, Option<Flaw>), Flaw> {
    let block = BLOCK.captures(source).and_then(|found| found.get(1));
    let block = block.ok_or_else(|| {
        Flaw::new(
            1,
            "a skill starts with its `name` and `description`, between two lines of `---`",
        )
    })?;
    let first_line = text::line_at(source, block.start());
    let options = serde_saphyr::options! { strict_booleans: true };
    let keys: Option<Map<String, Value>> = serde_saphyr::from_str_with_options(
        block.as_str(),
        options,
    )
    .map_err(|error| {
        let (line, reason) = explain(&error, block.as_str());
        let message = format!(
            "its front matter is not valid YAML: {reason}; put a value with `: ` or `[` in quotes"
        );
        Flaw::new(first_line + line - 1, message)
    })?;
    let keys = keys.unwrap_or_default();
    let line_of = |key: &str| {
        let mut lines = block.as_str().lines();
        first_line + lines.position(|line| line.starts_with(key)).unwrap_or(0)
    };
    let text_of = |key: &str| {
        let text = keys.get(key).and_then(Value::as_str);
        text.filter(|text| !text.trim().is_empty()).ok_or_else(|| {
            Flaw::new(
                line_of(key),
                format!("a skill needs a `{key}` that is a text"),
            )
        })
    };
    let (name, description) = (text_of("name")?, text_of("description")?);
    if !NAME.is_match(name) || name.chars().count() > LONGEST_NAME {
        let message = format!(
            "a skill's `name` may have only lower-case letters, digits and single hyphens, as in `code-review`, and at most {LONGEST_NAME} of them"
        );
        return Err(Flaw::new(line_of("name"), message));
    }
    let warning = (description.chars().count() > LONGEST_DESCRIPTION).then(|| {
        let message = format!(
            "a client may refuse a `description` of more than {LONGEST_DESCRIPTION} characters"
        );
        Flaw::warning(line_of("description"), message)
    });
    Ok((keys, warning))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::parse;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_flaw_is_on_a_line_of_the_block(block in r#"(name: |description: |  |- |\n|[\[\]{}"é#*&a])*"#) {
            match parse(&format!("---\n{block}\n---\nbody")) {
                Ok((keys, _)) => prop_assert!(keys["name"].is_string() && keys["description"].is_string()),
                Err(flaw) => prop_assert!((1..=block.split('\n').count() + 1).contains(&flaw.line.unwrap())),
            }
        }
    }
}
