//! Asks the client for input in the middle of a call.
//!
//! A function that needs an answer returns early, and is run again from the start once the client
//! has answered. Each such run is a *round*. Earlier answers travel in the request's state, so
//! nothing is kept in memory between rounds.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Context, Map, Question,
    wire::{Input, InputRequest, Reply},
};

/// The error that means the client has not answered yet. Return it from the function, converted to
/// any error type, and the host sends the question to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputRequired(());

/// The questions and answers of one run of a function.
#[derive(Default)]
pub(crate) struct Round {
    /// The answers that came with this request. The client may include keys that were never asked
    /// for.
    responses: Map,
    carried: CarriedState,
    unanswered: Vec<(String, InputRequest)>,
}

/// The state that is passed from one round to the next.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CarriedState {
    answers: Map,
    /// The value that the plugin stored with [`Context::set_state`].
    own: Value,
}

impl Context {
    /// Returns the client's answer to `question`, or [`InputRequired`] if there is no valid answer
    /// yet.
    ///
    /// After you return `InputRequired`, the function is run again from the start, so ask before
    /// you cause any side effects. `key` identifies the question from one run to the next. To ask
    /// several questions at once, call `ask` for all of them before the first `?`.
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
            .or(round.responses.get(key))
            .cloned();
        match response.and_then(|response| Some((Q::read(&response)?, response))) {
            Some((answer, response)) => {
                round.carried.answers.insert(key.to_owned(), response);
                Ok(answer)
            }
            None => {
                round.carried.answers.remove(key);
                round
                    .unanswered
                    .push((key.to_owned(), question.into_request()));
                Err(InputRequired(()))
            }
        }
    }

    /// Returns the value that [`Context::set_state`] stored in an earlier run of this call.
    pub fn state<T: DeserializeOwned>(&self) -> Option<T> {
        Option::deserialize(&self.round().carried.own)
            .ok()
            .flatten()
    }

    /// Stores a value for the next run of this call. The value travels through the client, which
    /// can neither read nor change it.
    pub fn set_state(&self, state: impl Into<Value>) {
        self.round().carried.own = state.into();
    }
}

impl Round {
    pub(crate) fn new(input: Input) -> Self {
        let carried = serde_json::from_value(input.state).unwrap_or_default();
        Self {
            responses: input.responses,
            carried,
            unanswered: Vec::new(),
        }
    }

    /// Returns the reply that sends the unanswered questions to the client, if there are any.
    pub(crate) fn questions(&mut self) -> Option<Reply> {
        (!self.unanswered.is_empty()).then(|| Reply::InputRequired {
            requests: self.unanswered.drain(..).collect(),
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
