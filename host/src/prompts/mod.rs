//! Prompts that are files.

mod front_matter;
mod json;
mod markdown;
mod scan;
mod slots;
mod template;

use std::{collections::BTreeMap, path::PathBuf};

#[cfg(any(test, fuzzing))]
pub use scan::parse_file;
pub use scan::scan;
use zmcp_plugin_api::wire::{Block, PromptMessage, Role};

use crate::{
    problem::{Flaw, Problem},
    protocol::{PromptArgument, PromptSpec},
    text,
};

/// The values of a prompt's arguments, by name.
pub type Values = BTreeMap<String, String>;

#[derive(PartialEq)]
pub struct PromptFile {
    pub path: PathBuf,
    pub spec: PromptSpec,
    role: Role,
    body: Body,
}

#[derive(PartialEq)]
enum Body {
    Template(template::Template),
    Slots(slots::Slots),
}

/// The text would be longer than it may be, or the template failed.
pub enum RenderError {
    TooLarge,
    Template(Problem),
}

impl PromptFile {
    /// Inserts each value once, as text. Blocks while a template runs.
    pub fn render(&self, values: &Values, max_size: usize) -> Result<PromptMessage, RenderError> {
        let text = match &self.body {
            Body::Slots(slots) => slots.fill(values, max_size),
            Body::Template(template) => template
                .render(values, max_size)
                .map_err(|flaw| RenderError::Template(flaw.in_file(&self.path)))?,
        };
        let text = text.ok_or(RenderError::TooLarge)?;
        Ok(PromptMessage {
            role: self.role,
            content: Block::Text { text },
        })
    }
}

/// What each kind of file is parsed into.
struct Draft {
    name: Option<String>,
    title: Option<String>,
    description: Option<String>,
    arguments: Vec<PromptArgument>,
    role: Role,
    body: Body,
}

/// Describes a prompt whose file gives no description.
fn first_line(body: &str) -> Option<String> {
    let lines = body
        .lines()
        .map(|line| line.trim().trim_start_matches('#').trim_start());
    // A template's tags and a rule across the page say nothing.
    let mut lines = lines.filter(|line| !line.starts_with("{%") && !line.starts_with("{#"));
    let line = lines.find(|line| line.contains(char::is_alphanumeric))?;
    Some(text::excerpt(line, 200).into_owned())
}

fn check_distinct(arguments: &[PromptArgument], line: Option<usize>) -> Result<(), Flaw> {
    let mut names = std::collections::HashSet::new();
    match arguments
        .iter()
        .find(|argument| !names.insert(&argument.name))
    {
        Some(twice) => Err(Flaw::new(
            line,
            format!(
                "the argument `{}` is declared twice; remove one",
                twice.name
            ),
        )),
        None => Ok(()),
    }
}
