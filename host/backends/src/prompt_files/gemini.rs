//! Parses a `.toml` prompt, the format of Gemini CLI's commands.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;
use zmcp_common::{problem::Flaw, text};
use zmcp_plugin_api::wire::Role;
use zmcp_protocol::PromptArgument;

use super::{
    Body, Dialect, Draft,
    slots::{ALL_WORDS, Slot, Slots},
};

const PLACEHOLDER: &str = "{{args}}";

/// A shell command's output, a file, or a misspelt placeholder.
static INCLUSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[!@]\{[^}]*\}+|\{\{ args \}\}").expect("a valid pattern"));

#[derive(Deserialize)]
struct File {
    description: Option<String>,
    prompt: Option<Spanned<String>>,
}

pub fn parse(source: &str, _: &Dialect) -> Result<Draft, Flaw> {
    let file: File = toml::from_str(source).map_err(|error| {
        let line = error.span().map(|span| text::line_at(source, span.start));
        Flaw::new(
            line,
            format!("it is not a command of Gemini CLI: {}", error.message()),
        )
    })?;
    let prompt = (file.prompt).ok_or_else(|| Flaw::warning(None, "skipped: it has no `prompt`"))?;
    let (start, text) = (prompt.span().start, prompt.get_ref().trim());
    if text.is_empty() {
        return Err(super::no_text(text::line_at(source, start)));
    }
    let slots = Vec::from_iter(text.match_indices(PLACEHOLDER).map(|(start, _)| {
        (
            start..start + PLACEHOLDER.len(),
            Slot::Value(ALL_WORDS.to_owned()),
        )
    }));
    let inclusions = INCLUSION.find_iter(&source[prompt.span()]);
    let inclusions = inclusions.map(|found| start + found.start()..start + found.end());
    Ok(Draft {
        name: None,
        title: None,
        description: file.description.or_else(|| super::first_line(text)),
        arguments: vec![PromptArgument {
            name: ALL_WORDS.to_owned(),
            ..PromptArgument::default()
        }],
        role: Role::User,
        warning: super::unfilled(source, inclusions),
        body: Body::Slots(Slots {
            text: text.to_owned(),
            appended: slots.is_empty().then_some(("\n\n", ALL_WORDS)),
            slots,
            ..Slots::default()
        }),
    })
}
