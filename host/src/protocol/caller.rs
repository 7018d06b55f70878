//! Who a request comes from.

use std::sync::Arc;

pub use zmcp_plugin_api::Caller as Identity;

#[derive(Clone, Debug)]
pub enum Caller {
    /// Whoever started this process, who is `[auth.local]` where the config has that.
    Local(Option<Arc<Identity>>),
    /// Anyone who can reach an HTTP port that needs no token.
    Anonymous,
    Authenticated(Arc<Identity>),
}

/// What a session or signed state belongs to. It stays the same when a token is renewed.
#[derive(PartialEq, serde::Serialize)]
pub struct Owner<'a> {
    is_local: bool,
    id_and_tenant: Option<(&'a str, Option<&'a str>)>,
}

impl Caller {
    pub fn identity(&self) -> Option<&Arc<Identity>> {
        match self {
            Self::Local(identity) => identity.as_ref(),
            Self::Anonymous => None,
            Self::Authenticated(identity) => Some(identity),
        }
    }

    pub fn owner(&self) -> Owner<'_> {
        Owner {
            is_local: matches!(self, Self::Local(_)),
            id_and_tenant: self
                .identity()
                .map(|identity| (identity.id.as_str(), identity.tenant.as_deref())),
        }
    }

    pub fn has_all(&self, scopes: &[String]) -> bool {
        scopes.iter().all(|scope| {
            self.identity()
                .is_some_and(|identity| identity.scopes.contains(scope))
        })
    }
}
