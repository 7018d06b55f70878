//! The questions that a plugin can ask the client, and their answers.

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Map, Message, schema,
    wire::{InputMethod, InputRequest},
};

/// A question for [`Context::ask`](crate::Context::ask): a [`Form`], a [`Visit`], a [`Sample`] or
/// [`Roots`].
pub trait Question {
    type Answer;

    #[doc(hidden)]
    fn into_request(self) -> InputRequest;

    /// Parses the client's response. If this returns `None`, the question is asked again.
    #[doc(hidden)]
    fn read(response: &Value) -> Option<Self::Answer>;
}

/// Asks the user to fill in a form (elicitation). Never ask for a secret in one: use [`Visit`].
pub struct Form<T> {
    message: String,
    schema: Value,
    answer: PhantomData<T>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FormAnswer<T> {
    Accepted(T),
    /// The user said no.
    Declined,
    /// The user dismissed the request without accepting or declining it.
    Cancelled,
}

impl<T: JsonSchema> Form<T> {
    /// Creates a form with the fields of `T`, which must be a flat struct of strings, numbers,
    /// booleans, fieldless enums and lists of such enums.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            schema: schema::of_arguments::<T>(),
            answer: PhantomData,
        }
    }
}

impl Form<Map> {
    /// Creates a form with a hand-written `requestedSchema`. The answer is not validated against
    /// the schema.
    pub fn with_schema(message: impl Into<String>, schema: Value) -> Self {
        Self {
            message: message.into(),
            schema,
            answer: PhantomData,
        }
    }
}

impl<T: DeserializeOwned> Question for Form<T> {
    type Answer = FormAnswer<T>;

    fn into_request(self) -> InputRequest {
        request(
            InputMethod::Elicit,
            json!({ "message": self.message, "requestedSchema": self.schema }),
        )
    }

    fn read(response: &Value) -> Option<Self::Answer> {
        read_action(response, || {
            T::deserialize(response.get("content").unwrap_or(&json!({}))).ok()
        })
    }
}

/// Asks the user to open a web page (URL elicitation). An accepted answer means only that the user
/// agreed to open the page.
pub struct Visit {
    message: String,
    url: String,
}

impl Visit {
    pub fn new(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            url: url.into(),
        }
    }
}

impl Question for Visit {
    type Answer = FormAnswer<()>;

    fn into_request(self) -> InputRequest {
        request(
            InputMethod::Elicit,
            json!({ "mode": "url", "message": self.message, "url": self.url }),
        )
    }

    fn read(response: &Value) -> Option<Self::Answer> {
        read_action(response, || Some(()))
    }
}

/// Asks the client's model to write something (sampling).
pub struct Sample(Value);

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sampled {
    /// The text blocks of the answer, joined.
    pub text: String,
    pub model: String,
    /// The answer's content, in MCP's JSON format.
    pub content: Value,
}

impl Sample {
    pub fn new(prompt: impl Into<String>, max_tokens: u32) -> Self {
        Self::conversation([Message::user(prompt.into())], max_tokens)
    }

    /// Creates a request from several messages, which may contain text, images and audio.
    pub fn conversation(messages: impl IntoIterator<Item = Message>, max_tokens: u32) -> Self {
        let messages: Vec<_> = messages.into_iter().map(|message| message.0).collect();
        Self(json!({ "messages": messages, "maxTokens": max_tokens }))
    }

    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.0["systemPrompt"] = prompt.into().into();
        self
    }
}

impl Question for Sample {
    type Answer = Sampled;

    fn into_request(self) -> InputRequest {
        request(InputMethod::Sample, self.0)
    }

    fn read(response: &Value) -> Option<Sampled> {
        let content = response.get("content")?;
        let blocks = content
            .as_array()
            .map_or(std::slice::from_ref(content), Vec::as_slice);
        Some(Sampled {
            text: blocks
                .iter()
                .filter_map(|block| block["text"].as_str())
                .collect(),
            model: response["model"].as_str()?.to_owned(),
            content: content.clone(),
        })
    }
}

/// Asks which folders the client is working in.
pub struct Roots;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Root {
    pub uri: String,
    pub name: Option<String>,
}

impl Question for Roots {
    type Answer = Vec<Root>;

    fn into_request(self) -> InputRequest {
        request(InputMethod::ListRoots, json!({}))
    }

    fn read(response: &Value) -> Option<Vec<Root>> {
        Vec::deserialize(&response["roots"]).ok()
    }
}

fn request(method: InputMethod, params: Value) -> InputRequest {
    InputRequest {
        method,
        params: serde_json::from_value(params).unwrap_or_default(),
    }
}

fn read_action<T>(response: &Value, content: impl FnOnce() -> Option<T>) -> Option<FormAnswer<T>> {
    match response["action"].as_str()? {
        "accept" => content().map(FormAnswer::Accepted),
        "decline" => Some(FormAnswer::Declined),
        "cancel" => Some(FormAnswer::Cancelled),
        _ => None,
    }
}
