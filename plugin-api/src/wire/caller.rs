//! The identity of a caller.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The identity of a caller, as verified by the server. It never contains the caller's token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Caller {
    /// The caller's ID, which is unique only in combination with `tenant`.
    pub id: String,
    pub tenant: Option<String>,
    pub scopes: Vec<String>,
    /// The claims of the caller's JWT, or the claims that the config assigns to the caller.
    pub claims: Map<String, Value>,
}

impl Caller {
    pub fn new(id: impl Into<String>, tenant: Option<String>) -> Self {
        Self {
            id: id.into(),
            tenant,
            ..Self::default()
        }
    }
}
