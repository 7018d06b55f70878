//! OAuth for remote servers. rmcp carries out the flows, and this keeps their tokens.

mod account;
#[cfg(feature = "terminal")]
mod browser;
#[cfg(feature = "terminal")]
mod sign_in;
mod store;

use std::fmt;

use reqwest::{Response, StatusCode, header};
use rmcp::transport::auth::WWWAuthenticateParams;

pub use account::Account;
#[cfg(feature = "terminal")]
pub use sign_in::SignIn;

/// A server's refusal of a request for its lack of a good token.
#[derive(Clone, Default)]
pub struct Challenge {
    /// `WWW-Authenticate`, which says where to sign in.
    header: Option<String>,
    /// The scopes that the token lacks. Empty if the token itself is missing or refused.
    missing_scopes: Vec<String>,
    refused_token: Option<String>,
}

impl Challenge {
    pub(crate) fn of(response: &Response, token: Option<&str>) -> Option<Self> {
        let status = response.status();
        if status != StatusCode::UNAUTHORIZED && status != StatusCode::FORBIDDEN {
            return None;
        }
        let values = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let values: Vec<&str> = values.flat_map(|value| value.to_str()).collect();
        let header = values.join(", ");
        let params = WWWAuthenticateParams::parse(&header, response.url());
        let scopes = (params.scope.as_deref()).filter(|_| params.is_insufficient_scope());
        let missing_scopes: Vec<String> = (scopes.unwrap_or_default().split_whitespace())
            .map(str::to_owned)
            .collect();
        (status == StatusCode::UNAUTHORIZED || !missing_scopes.is_empty()).then(|| Self {
            header: Some(header).filter(|header| !header.is_empty()),
            missing_scopes,
            refused_token: token.map(str::to_owned),
        })
    }
}

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.missing_scopes.join(" ").as_str() {
            "" => write!(f, "the server answered {}", StatusCode::UNAUTHORIZED),
            scopes => write!(f, "the server wants a token with the scopes `{scopes}`"),
        }
    }
}

/// Leaves out the token.
impl fmt::Debug for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
