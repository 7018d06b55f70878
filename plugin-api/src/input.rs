//! Asks the client for input in the middle of a call.
//!
//! A function that lacks an answer returns, and runs again from its start once the client has
//! answered. Earlier answers travel in the request's state, so nothing waits in memory.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Context, Map, Question,
    wire::{Input, InputRequest, Reply},
};

/// The client has not answered yet. Return it, as any error, and the host asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputRequired(());

/// What one run of a function has asked and been told.
#[derive(Default)]
pub(crate) struct Round {
    /// The answers that came with this request. They may hold keys that nobody asked for.
    given: Map,
    carried: Carried,
    open: Vec<(String, InputRequest)>,
}

/// What lasts from one round to the next.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Carried {
    answers: Map,
    own: Value,
}

impl Context {
    /// The client's answer to `question`, or [`InputRequired`] where it has none yet that fits.
    ///
    /// The function then runs again from its start, so ask before you change anything. `key` names
    /// the question from one run to the next. To ask several at once, ask them all before the
    /// first `?`.
    ///
    /// ```
    /// use zmcp_plugin_api::{Context, Form, FormAnswer, InputRequired, tool};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Visitor {
    ///     name: String,
    /// }
    ///
    /// /// Welcomes the user by name.
    /// #[tool]
    /// fn welcome(context: &Context) -> Result<String, InputRequired> {
    ///     Ok(match context.ask("visitor", Form::<Visitor>::new("Who are you?"))? {
    ///         FormAnswer::Accepted(visitor) => format!("Welcome, {}!", visitor.name),
    ///         _ => "Welcome!".to_owned(),
    ///     })
    /// }
    /// ```
    pub fn ask<Q: Question>(&self, key: &str, question: Q) -> Result<Q::Answer, InputRequired> {
        let mut round = self.round();
        let response = round
            .carried
            .answers
            .get(key)
            .or(round.given.get(key))
            .cloned();
        match response.and_then(|response| Some((Q::read(&response)?, response))) {
            Some((answer, response)) => {
                round.carried.answers.insert(key.to_owned(), response);
                Ok(answer)
            }
            None => {
                round.carried.answers.remove(key);
                round.open.push((key.to_owned(), question.into_request()));
                Err(InputRequired(()))
            }
        }
    }

    /// What [`Context::set_state`] kept in an earlier run of this call.
    pub fn state<T: DeserializeOwned>(&self) -> Option<T> {
        Option::deserialize(&self.round().carried.own)
            .ok()
            .flatten()
    }

    /// Keeps a value for the next run of this call. The client carries it, but can neither read nor
    /// change it.
    pub fn set_state(&self, state: impl Into<Value>) {
        self.round().carried.own = state.into();
    }
}

impl Round {
    pub(crate) fn new(input: Input) -> Self {
        let carried = serde_json::from_value(input.state).unwrap_or_default();
        Self {
            given: input.responses,
            carried,
            open: Vec::new(),
        }
    }

    /// The reply that asks the open questions, if there are any.
    pub(crate) fn questions(&mut self) -> Option<Reply> {
        (!self.open.is_empty()).then(|| Reply::InputRequired {
            requests: self.open.drain(..).collect(),
            state: serde_json::json!(self.carried),
        })
    }
}

impl fmt::Display for InputRequired {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the client has not answered yet")
    }
}

impl std::error::Error for InputRequired {}

impl From<InputRequired> for String {
    fn from(error: InputRequired) -> Self {
        error.to_string()
    }
}
