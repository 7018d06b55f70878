//! Reads the YAML block at the top of a Markdown prompt.
//!
//! Command files in the wild are often not valid YAML, as in `argument-hint: [a] [b]`. So the
//! block is cut into its top-level entries, and only those that zmcp uses are parsed.

use serde::{Deserialize, de::DeserializeOwned};
use serde_saphyr::{RenderOptions, SnippetMode, UserMessageFormatter};
use zmcp_common::{problem::Flaw, text};

/// The description of a Claude Code agent often goes on with examples that are not indented. Their lines, such as
/// `user: "Hello"`, are no keys.
const END_OF_EXAMPLE: &str = "</example>";

#[derive(Debug, Default)]
pub struct FrontMatter {
    pub name: Option<String>,
    pub title: Option<String>,
    pub description: Option<String>,
    pub argument_hint: Option<String>,
    /// The declared arguments, and the line number of the `arguments` key.
    pub arguments: Option<(Arguments, usize)>,
}

#[derive(Debug)]
pub enum Arguments {
    OfTemplate(Vec<Argument>),
    /// Claude Code's names for the words after a command.
    Names(Vec<String>),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Argument {
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub required: bool,
    pub default: Option<String>,
    #[serde(default)]
    pub values: Vec<String>,
}

/// One top-level key, with the lines that belong to it.
struct Field {
    key: String,
    line: usize,
    /// All that follows the colon.
    value: String,
}

/// Returns the front matter, and the offset at which the body starts.
pub fn parse(source: &str) -> Result<(FrontMatter, usize), Flaw> {
    let mut offset = source.len() - source.trim_start().len();
    let opening_line = text::line_at(source, offset);
    let mut lines = source[offset..].split_inclusive('\n');
    match lines.next() {
        Some(fence) if fence.trim_end() == "---" => offset += fence.len(),
        _ => return Ok((FrontMatter::default(), 0)),
    }
    let mut block = Vec::new();
    for line in lines {
        offset += line.len();
        if line.trim_end() == "---" {
            return Ok((read(fields(&block, opening_line + 1)?)?, offset));
        }
        block.push(line);
    }
    Err(Flaw::new(
        opening_line,
        "the front matter never ends; close it with a line of `---`",
    ))
}

fn fields(block: &[&str], first_line: usize) -> Result<Vec<Field>, Flaw> {
    let is_blank = |text: &str| text.trim().is_empty() || text.trim_start().starts_with('#');
    // YAML lets the whole block be indented.
    let margin = block
        .iter()
        .find(|text| !is_blank(text))
        .map_or("", |text| &text[..text.len() - text.trim_start().len()]);
    let end_of_examples = (block.iter())
        .rposition(|text| text.starts_with(END_OF_EXAMPLE))
        .map_or(0, |index| first_line + index);
    let mut fields: Vec<Field> = Vec::new();
    for (line, text) in (first_line..).zip(block) {
        let text = text.strip_prefix(margin).unwrap_or(text);
        let is_example = line <= end_of_examples
            && (fields.last()).is_some_and(|field| field.key == "description");
        let continues =
            is_example || is_blank(text) || text.starts_with([' ', '\t', '-', ']', '}']);
        match (fields.last_mut(), text.split_once(':')) {
            (Some(field), _) if continues => field.value.push_str(text),
            (None, _) if is_blank(text) => {}
            (_, Some((key, value))) if !continues => {
                let key = key.trim().trim_matches(['"', '\'']).to_owned();
                fields.push(Field {
                    key,
                    line,
                    value: value.to_owned(),
                });
            }
            _ => {
                return Err(Flaw::new(
                    line,
                    "front matter is made of `key: value` lines",
                ));
            }
        }
    }
    Ok(fields)
}

fn read(fields: Vec<Field>) -> Result<FrontMatter, Flaw> {
    let mut front = FrontMatter::default();
    for field in fields {
        match field.key.as_str() {
            "name" => front.name = field.text()?,
            "title" => front.title = field.text()?,
            "description" => front.description = field.text()?,
            "argument-hint" => {
                front.argument_hint = field
                    .yaml()
                    .unwrap_or_else(|_| Some(field.value.trim().to_owned()));
            }
            "arguments" if front.arguments.is_some() => {
                return Err(Flaw::new(
                    field.line,
                    "`arguments` is given twice; join the lists",
                ));
            }
            "arguments" => front.arguments = Some((field.arguments()?, field.line)),
            // Catch typos of `arguments`, which would serve a template with its tags unfilled.
            key if strsim::damerau_levenshtein(&text::excerpt(key, 20), "arguments") <= 2 => {
                return Err(Flaw::new(
                    field.line,
                    format!("`{key}` is not a key; did you mean `arguments`?"),
                ));
            }
            _ => {}
        }
    }
    Ok(front)
}

impl Field {
    fn arguments(&self) -> Result<Arguments, Flaw> {
        let words = |line: String| line.split_whitespace().map(str::to_owned).collect();
        let names: Vec<String> = (self.yaml().ok())
            .or_else(|| self.yaml::<Option<String>>().ok()?.map(words))
            .unwrap_or_default();
        if !names.is_empty() {
            return Ok(Arguments::Names(names));
        }
        let declared: Option<_> = self.yaml().map_err(|mut flaw| {
            flaw.message += "; an argument starts with a line such as `- name: topic`";
            flaw
        })?;
        Ok(Arguments::OfTemplate(declared.unwrap_or_default()))
    }

    /// Parses the value as a string. Unlike YAML, it accepts an unquoted sentence with a colon or
    /// with `#123`, and examples that are not indented.
    fn text(&self) -> Result<Option<String>, Flaw> {
        let plain = self.value.trim();
        let has_number_sign = plain
            .split(" #")
            .skip(1)
            .any(|rest| rest.starts_with(char::is_numeric));
        let is_sentence = (plain.contains(": ") || has_number_sign) && !plain.contains('\n');
        let has_examples = plain.lines().any(|line| line.starts_with(END_OF_EXAMPLE));
        if plain.starts_with(char::is_alphanumeric) && (is_sentence || has_examples) {
            return Ok(Some(plain.to_owned()));
        }
        Ok(self
            .yaml::<Option<String>>()?
            .map(|text| text.trim().to_owned()))
    }

    fn yaml<T: DeserializeOwned>(&self) -> Result<T, Flaw> {
        #[derive(Deserialize)]
        struct Document<T> {
            value: T,
        }
        let parsed = serde_saphyr::from_str::<Document<T>>(&format!("value: {}", self.value));
        parsed.map(|document| document.value).map_err(|error| {
            let (line_within, reason) = explain(&error, &self.value);
            Flaw::new(
                self.line + line_within - 1,
                format!("in `{}`: {reason}", self.key),
            )
        })
    }
}

/// Returns the line of `yaml` that an error is on, counted from 1, and the error's text.
pub fn explain(error: &serde_saphyr::Error, yaml: &str) -> (usize, String) {
    let line = error.location().map_or(1, |place| place.line() as usize);
    let last_line = yaml.trim_end().lines().count().max(1);
    let mut options = RenderOptions::new(&UserMessageFormatter);
    options.snippets = SnippetMode::Off;
    (
        line.clamp(1, last_line),
        text::without_position(&error.render_with_options(options)),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::parse;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn whatever_another_key_holds_the_description_is_read(other in "\\PC*", words in "\\PC*") {
            let source = format!("---\nmodel: {other}\ndescription: {}\n---\nbody", serde_json::json!(words));
            let (front, body) = parse(&source).unwrap();
            prop_assert_eq!(front.description.as_deref(), Some(words.trim()));
            prop_assert_eq!(&source[body..], "body");
        }

        #[test]
        fn a_flaw_is_on_a_line_of_the_block(block in r#"(arguments:|name: |  |- |\n|[\[\]{}"é#*&a])*"#) {
            let source = format!("---\n{block}\n---\nbody");
            if let Err(flaw) = parse(&source) {
                prop_assert!((2..=block.split('\n').count() + 1).contains(&flaw.line.unwrap()));
            }
        }
    }
}
