//! Runs one of the plugin's own functions in another process.

use std::{fmt, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Context,
    wire::{HostRequest, Job, Reply},
};

/// The reason that [`Context::isolate`] failed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum IsolationError {
    /// The function returned an error, panicked, crashed or took too long.
    Failed(String),
    /// The function could not be run, for a reason unrelated to its arguments.
    Unavailable(String),
}

impl Context {
    /// Runs a `#[tool]` function from the list `isolated` in a second worker process, and waits for
    /// the result. If the function crashes, hangs or runs out of memory, the caller only gets an
    /// error, so this is a good way to run a parser on untrusted files.
    ///
    /// The second worker has the same grants as this one, and runs one function at a time. The
    /// result is limited to 64 MiB.
    pub fn isolate<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: Value,
        timeout: Duration,
    ) -> Result<T, IsolationError> {
        let job = Job {
            name: name.to_owned(),
            arguments,
            timeout,
        };
        let unreadable = |error| {
            IsolationError::Unavailable(format!("its result is not of the type asked for: {error}"))
        };
        match self.request::<Reply>(&HostRequest::Isolate { job }) {
            Ok(Reply::Data(json)) => serde_json::from_str(json.get()).map_err(unreadable),
            Ok(Reply::Text(text)) => serde_json::from_value(text.into()).map_err(unreadable),
            Ok(Reply::Failed(reason) | Reply::InvalidArguments(reason)) => {
                Err(IsolationError::Failed(reason))
            }
            Ok(Reply::Panicked(message)) => {
                Err(IsolationError::Failed(format!("panicked: {message}")))
            }
            Ok(Reply::Unavailable(reason)) => Err(IsolationError::Unavailable(reason)),
            _ => Err(IsolationError::Unavailable(
                "it cannot be run in isolation here".to_owned(),
            )),
        }
    }
}

impl fmt::Display for IsolationError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Failed(reason) | Self::Unavailable(reason)) = self;
        f.write_str(reason)
    }
}

impl std::error::Error for IsolationError {}
