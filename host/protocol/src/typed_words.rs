//! Keeps the words that a user types after a prompt's command, where a client would drop some.
//!
//! Claude Code gives each argument one word, and drops the rest. Gemini CLI fills only required arguments.
//! So each is listed further arguments that catch those words, and these are handed on to the real ones.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use crate::{CallError, PromptArgument, PromptSpec};

/// One more is listed, which shows that there were too many.
const MAX_FURTHER_WORDS: usize = 60;
/// Gemini CLI gives all the words to a prompt's only required argument, even if there are none.
const ALL_WORDS: &str = "+words";

/// A client for which zmcp has a workaround.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum KnownClient {
    ClaudeCode,
    GeminiCli,
    #[default]
    Other,
}

impl KnownClient {
    /// `name` is from its `clientInfo`.
    pub fn named(name: Option<&str>) -> Self {
        match name {
            Some("claude-code") => Self::ClaudeCode,
            Some(name) if name.starts_with("gemini-cli") => Self::GeminiCli,
            _ => Self::Other,
        }
    }
}

pub fn listed(prompt: &PromptSpec, client: KnownClient) -> Cow<'_, PromptSpec> {
    let has_required = prompt.arguments.iter().any(|argument| argument.required);
    let (names, required) = match client {
        _ if prompt.arguments.is_empty() => return Cow::Borrowed(prompt),
        KnownClient::ClaudeCode => (
            Vec::from_iter((1..=MAX_FURTHER_WORDS + 1).map(further)),
            false,
        ),
        KnownClient::GeminiCli if !has_required => (vec![ALL_WORDS.to_owned()], true),
        _ => return Cow::Borrowed(prompt),
    };
    let mut listed = prompt.clone();
    let added = names.into_iter().map(|name| PromptArgument {
        name,
        required,
        ..PromptArgument::default()
    });
    listed.arguments.extend(added);
    Cow::Owned(listed)
}

/// Gives one of the caught words to each argument that has no value, and the rest to the last argument.
pub fn hand_on(
    prompt: &PromptSpec,
    values: &mut BTreeMap<String, String>,
) -> Result<(), CallError> {
    let Some((last, others)) = prompt.arguments.split_last() else {
        return Ok(());
    };
    if values.contains_key(&further(MAX_FURTHER_WORDS + 1)) {
        return Err(CallError::invalid_params(format!(
            "This client passes on at most {} words to the prompt `{}`. Put the rest in your next message.",
            prompt.arguments.len() + MAX_FURTHER_WORDS,
            prompt.name
        )));
    }
    let catchers = (1..=MAX_FURTHER_WORDS)
        .map(further)
        .chain([ALL_WORDS.to_owned()]);
    let caught = Vec::from_iter(catchers.filter_map(|name| values.remove(&name))).join(" ");
    let mut rest = caught.trim();
    for argument in others {
        if !values.contains_key(&argument.name) && !rest.is_empty() {
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            values.insert(argument.name.clone(), word.to_owned());
            rest = after.trim_start();
        }
    }
    if !rest.is_empty() {
        let value = values.entry(last.name.clone()).or_default();
        value.extend([if value.is_empty() { "" } else { " " }, rest]);
    }
    Ok(())
}

fn further(number: usize) -> String {
    format!("+{number}")
}
