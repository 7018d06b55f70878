//! Who makes a call.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Who makes a call, as the server has verified it. It never holds the caller's token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Caller {
    /// Unique only together with `tenant`.
    pub id: String,
    pub tenant: Option<String>,
    pub scopes: Vec<String>,
    /// Those of a JWT, or those that the config gives.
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
