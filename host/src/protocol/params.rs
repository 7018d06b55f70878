//! A message's parameters. What every call needs is found in one pass, and the rest stays JSON text
//! until a method reads it.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{Code, Meta, RpcError};
use crate::text::without_position;

#[derive(Debug, Default)]
pub struct Params {
    /// `None` too for the first round of a tool call, which needs nothing more.
    json: Option<Box<RawValue>>,
    /// `None` too where it is not a string.
    pub name: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    /// Whether it has `requestState` or `inputResponses`.
    pub is_retry: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Common<'a> {
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    arguments: Option<Box<RawValue>>,
    request_state: Option<IgnoredAny>,
    input_responses: Option<IgnoredAny>,
    /// With this, serde takes only an object, and not an array by position.
    #[serde(flatten)]
    _others: IgnoredAny,
}

impl Params {
    pub(super) fn parse(json: Option<Box<RawValue>>) -> (Self, Result<Meta, RpcError>) {
        let params = Self {
            json,
            ..Self::default()
        };
        match params.read::<Common>().map(Common::split) {
            Ok((found, meta)) => (
                Self {
                    json: params.json,
                    ..found
                },
                Ok(meta),
            ),
            Err(error) => (
                params,
                Err(RpcError {
                    code: Code::InvalidMeta,
                    ..error
                }),
            ),
        }
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RpcError> {
        let json = self.json.as_deref().map_or("{}", RawValue::get);
        // serde would fill a struct from an array, by position.
        if json.starts_with('[') {
            return Err(RpcError::invalid_params(
                "Invalid params: they must be an object",
            ));
        }
        // Keeping track of the path is slow, so that is done only to explain a failure.
        serde_json::from_str(json).or_else(|_| {
            let explained =
                serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
            explained.map_err(|error| {
                RpcError::invalid_params(format!("Invalid params: {}", without_position(&error)))
            })
        })
    }
}

impl Common<'_> {
    pub(super) fn split(self) -> (Params, Meta) {
        let name = self
            .name
            .and_then(|name| serde_json::from_str(name.get()).ok());
        let is_retry = self.request_state.or(self.input_responses).is_some();
        (
            Params {
                json: None,
                name,
                arguments: self.arguments,
                is_retry,
            },
            self.meta.unwrap_or_default(),
        )
    }
}
