//! Parses a `.json` prompt, the format of the Java zmcp.

use std::{collections::HashSet, sync::LazyLock};

use regex::{Captures, Regex};
use serde::{Deserialize, Deserializer, de::Error};
use zmcp_common::{problem::Flaw, text};
use zmcp_plugin_api::wire::Role;
use zmcp_protocol::PromptArgument;

use super::{
    Body, Dialect, Draft,
    slots::{Slot, Slots},
};

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([^{}]+)\}\}").expect("a valid pattern"));

#[derive(Deserialize)]
#[serde(expecting = "an object with `prompt` and `signature`")]
struct File {
    prompt: Prompt,
    #[serde(default)]
    signature: Signature,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `content`")]
struct Prompt {
    description: Option<String>,
    #[serde(default, deserialize_with = "role")]
    role: Option<Role>,
    #[serde(default, rename = "type", deserialize_with = "text_only")]
    _type: (),
    content: String,
}

#[derive(Default, Deserialize)]
struct Signature {
    name: Option<String>,
    description: Option<String>,
    arguments: Option<Vec<PromptArgument>>,
}

pub fn parse(source: &str, _: &Dialect) -> Result<Draft, Flaw> {
    let File { prompt, signature } = serde_json::from_str(&zmcp_protocol::well_formed(source))
        .map_err(|error| {
            let kind = if error.is_data() {
                ""
            } else {
                "it is not valid JSON: "
            };
            Flaw::new(
                error.line().max(1),
                format!("{kind}{}", text::without_position(&error)),
            )
        })?;
    let mut arguments = signature.arguments.unwrap_or_default();
    // The file's other keys, such as `type`, are not MCP's.
    arguments
        .iter_mut()
        .for_each(|argument| argument.other.clear());
    super::check_distinct(&arguments, None)?;
    let declared: HashSet<&str> = arguments
        .iter()
        .map(|argument| argument.name.as_str())
        .collect();
    let is_declared = |found: &Captures| declared.contains(found[1].trim());
    let slots = (PLACEHOLDER
        .captures_iter(&prompt.content)
        .filter(is_declared))
    .map(|found| {
        (
            found.get_match().range(),
            Slot::Value(found[1].trim().to_owned()),
        )
    })
    .collect();
    let undeclared = PLACEHOLDER
        .captures_iter(source)
        .filter(|found| !is_declared(found));
    let warning = super::unfilled(source, undeclared.map(|found| found.get_match().range()));
    Ok(Draft {
        name: signature.name,
        title: None,
        description: signature
            .description
            .or(prompt.description)
            .or_else(|| super::first_line(&prompt.content)),
        arguments,
        role: prompt.role.unwrap_or(Role::User),
        body: Body::Slots(Slots {
            text: prompt.content,
            slots,
            ..Slots::default()
        }),
        warning,
    })
}

fn role<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Role>, D::Error> {
    match String::deserialize(deserializer)?.to_lowercase().as_str() {
        "user" => Ok(Some(Role::User)),
        "assistant" => Ok(Some(Role::Assistant)),
        other => Err(D::Error::custom(format!(
            "MCP has no role `{other}`; use `user` or `assistant`"
        ))),
    }
}

fn text_only<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    match String::deserialize(deserializer)?.to_lowercase().as_str() {
        "text" => Ok(()),
        other => Err(D::Error::custom(format!(
            "a prompt file cannot have the type `{other}`; use `text`"
        ))),
    }
}
