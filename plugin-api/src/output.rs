//! Turns what a function returns into a reply.
//!
//! The conversion depends on the return type, and the cases overlap: a `String` is sent as text,
//! although it is also `Serialize`. This module chooses between them with autoref specialization.
//! Each pair of traits shares a method name. The preferred trait is implemented for `Probe<T>` with
//! bounds, and the fallback for `&Probe<T>`. The macros call the method on a `&Probe<T>`, and
//! method lookup picks the preferred trait if its bounds hold.

use std::{borrow::Cow, fmt::Display, marker::PhantomData};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{Content, schema, wire::Reply};

/// The result of running a plugin's function: a reply, or an error message.
pub type Outcome = Result<Reply, String>;

/// A zero-sized value that lets method lookup dispatch on the type `T`.
pub struct Probe<T>(PhantomData<T>);

impl<T> Probe<T> {
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

/// Converts a function's `Result<T, E>` into a `Result<T, String>`.
pub struct ResultOpener<T, E>(PhantomData<(T, E)>);
/// Wraps any other return value in `Ok`, with the same methods as [`ResultOpener`].
pub struct ValueOpener<T>(PhantomData<T>);

pub trait IsResult<T, E> {
    fn opener(&self) -> ResultOpener<T, E> {
        ResultOpener(PhantomData)
    }
}
impl<T, E> IsResult<T, E> for Probe<Result<T, E>> {}

pub trait IsNotResult<T> {
    fn opener(&self) -> ValueOpener<T> {
        ValueOpener(PhantomData)
    }
}
impl<T> IsNotResult<T> for &Probe<T> {}

impl<T, E> ResultOpener<T, E> {
    pub fn open(self, result: Result<T, E>) -> Result<T, String>
    where
        E: Display,
    {
        // The alternate format makes anyhow and similar error types print their causes too.
        result.map_err(|error| format!("{error:#}"))
    }

    pub fn value(self) -> Probe<T> {
        Probe::new()
    }
}

impl<T> ValueOpener<T> {
    pub fn open(self, value: T) -> Result<T, String> {
        Ok(value)
    }

    pub fn value(self) -> Probe<T> {
        Probe::new()
    }
}

/// A return type that has its own conversion to a reply, and is not serialized as JSON data.
pub trait Output {
    fn into_reply(self) -> Reply;
}

impl Output for String {
    fn into_reply(self) -> Reply {
        Reply::Text(self)
    }
}

impl Output for &str {
    fn into_reply(self) -> Reply {
        Reply::Text(self.to_owned())
    }
}

impl Output for Cow<'_, str> {
    fn into_reply(self) -> Reply {
        Reply::Text(self.into_owned())
    }
}

impl Output for () {
    // An empty result leaves a model guessing whether the call worked.
    fn into_reply(self) -> Reply {
        "Done.".into_reply()
    }
}

impl Output for Content {
    fn into_reply(self) -> Reply {
        Reply::Content(vec![self.0])
    }
}

impl Output for Vec<Content> {
    fn into_reply(self) -> Reply {
        Reply::Content(self.into_iter().map(|content| content.0).collect())
    }
}

#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return a string, `Content`, a type with `#[derive(Serialize)]`, or a `Result` of one"
)]
pub trait Data: Serialize {}
#[diagnostic::do_not_recommend]
impl<T: Serialize> Data for T {}

pub struct OutputConverter;
pub struct DataConverter;

pub trait IsOutput {
    fn converter(&self) -> OutputConverter {
        OutputConverter
    }
}
impl<T: Output> IsOutput for Probe<T> {}

pub trait IsData {
    fn converter(&self) -> DataConverter {
        DataConverter
    }
}
impl<T> IsData for &Probe<T> {}

impl OutputConverter {
    pub fn convert(self, value: impl Output) -> Outcome {
        Ok(value.into_reply())
    }
}

impl DataConverter {
    pub fn convert(self, value: impl Data) -> Outcome {
        serde_json::value::to_raw_value(&value)
            .map(Reply::Data)
            .map_err(|error| format!("The result cannot be written as JSON: {error}"))
    }
}

pub trait HasSchema {
    fn output_schema(&self) -> Option<Value>;
}
impl<T: JsonSchema> HasSchema for Probe<T> {
    fn output_schema(&self) -> Option<Value> {
        schema::of_output::<T>()
    }
}

pub trait HasNoSchema {
    fn output_schema(&self) -> Option<Value> {
        None
    }
}
impl<T> HasNoSchema for &Probe<T> {}
