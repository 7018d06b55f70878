//! A prompt, ready to be listed in `plugin!`.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{
    Content, Context,
    entry::{Completers, Entry, Heading},
    output::Outcome,
    schema,
    wire::{PromptMessage, Reply, Role},
};

/// A prompt's spec and its function. [`macro@crate::prompt`] makes one.
pub struct Prompt(pub(crate) Entry);

/// One message of a prompt.
#[derive(Clone, Debug, PartialEq)]
pub struct Message(pub(crate) PromptMessage);

impl Message {
    /// Creates a message from the user. `content` is a string or any [`Content`].
    pub fn user(content: impl Into<Content>) -> Self {
        Self(PromptMessage {
            role: Role::User,
            content: content.into().0,
        })
    }

    /// Creates a message from the assistant. `content` is a string or any [`Content`].
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self(PromptMessage {
            role: Role::Assistant,
            content: content.into().0,
        })
    }
}

#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    note = "return a string, a `Message`, a `Vec<Message>`, or a `Result` of one"
)]
pub trait PromptOutput {
    fn into_messages(self) -> Vec<Message>;
}

#[diagnostic::do_not_recommend]
impl<T: Into<Content>> PromptOutput for T {
    fn into_messages(self) -> Vec<Message> {
        vec![Message::user(self)]
    }
}

impl PromptOutput for Message {
    fn into_messages(self) -> Vec<Message> {
        vec![self]
    }
}

impl PromptOutput for Vec<Message> {
    fn into_messages(self) -> Vec<Message> {
        self
    }
}

pub fn prompt_reply(output: impl PromptOutput) -> Outcome {
    Ok(Reply::Messages(
        output
            .into_messages()
            .into_iter()
            .map(|message| message.0)
            .collect(),
    ))
}

pub fn typed_prompt<A: DeserializeOwned + JsonSchema + 'static>(
    heading: Heading,
    completers: Completers,
    function: fn(A, &Context) -> Outcome,
) -> Prompt {
    let schema = schema::of_arguments::<A>();
    let arguments = schema["properties"].as_object().into_iter().flatten().map(|(name, property)| {
        json!({ "name": name, "description": property["description"], "required": schema::requires(&schema, name) })
    });
    let name = heading.name;
    let mut spec = heading.into_spec();
    spec.insert("arguments".into(), arguments.collect());
    Prompt(Entry::with_string_arguments(
        name, spec, &schema, completers, function,
    ))
}
