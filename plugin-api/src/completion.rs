//! Suggests values while the user types an argument of a prompt or a resource template.

use serde::Deserialize;

use crate::wire::CompletionRequest;

/// The request passed to the function named in `#[arg(complete = function)]`. That function returns
/// its suggestions as a `Vec<String>`.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct Completion(pub(crate) CompletionRequest);

impl Completion {
    /// Returns the text that the user has typed so far.
    pub fn value(&self) -> &str {
        &self.0.value
    }

    /// Returns the value of another argument, if the user has filled it in.
    pub fn argument(&self, name: &str) -> Option<&str> {
        self.0.others.get(name).map(String::as_str)
    }

    /// Returns the candidates that start with the typed text, ignoring case.
    pub fn among(&self, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        self.0.among(candidates)
    }
}
