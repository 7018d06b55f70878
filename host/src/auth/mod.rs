//! Finds out whose a bearer token is.

mod jwt;
mod keys;

use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{config::AuthConfig, protocol::Identity};

#[derive(Default)]
pub struct Authenticator {
    keys: keys::Keys,
}

pub enum Denial {
    /// With the reason, which quotes nothing and fits in a header.
    Invalid(&'static str),
    /// The token may be good, but there are no keys to check it with.
    NoKeys,
}

impl Authenticator {
    pub async fn identify(
        &self,
        config: &AuthConfig,
        token: &str,
    ) -> Result<Arc<Identity>, Denial> {
        // Digests have one length, and every one is compared, so the time tells nothing.
        let (digest, mut found) = (Sha256::digest(token), None);
        for known in config.static_tokens() {
            if known.digest.ct_eq(&digest).into() {
                found = Some(&known.identity);
            }
        }
        match (found, &config.jwt) {
            (Some(identity), _) => Ok(identity.clone()),
            (None, Some(jwt)) => jwt::verify(token, jwt, &self.keys).await.map(Arc::new),
            (None, None) => Err(Denial::Invalid("the token is not known")),
        }
    }
}
