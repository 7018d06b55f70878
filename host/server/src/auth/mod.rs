//! Authentication: static tokens and JWTs.

mod endpoint;
#[cfg(feature = "jwt")]
mod jwt;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;
use tokio::{sync::watch, time::timeout};
use zmcp_config::AuthConfig;
use zmcp_pipeline::Identity;

pub use self::endpoint::Endpoint;

/// How often an open request's JWT is checked against the issuer's keys, in case a key is revoked.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// The allowed clock skew between the issuer and this server.
const LEEWAY_SECONDS: u64 = 5;

#[derive(Default)]
pub struct Authenticator {
    #[cfg(feature = "jwt")]
    keys: jwt::Keys,
}

pub enum Denial {
    /// Holds the reason, which contains no client input and is safe to put in a header.
    Invalid(&'static str),
    /// The token may be good, but there are no keys to check it with.
    #[cfg_attr(not(feature = "jwt"), expect(dead_code))]
    NoKeys,
}

impl Authenticator {
    #[cfg_attr(not(feature = "jwt"), expect(unused_variables))]
    pub async fn identify(
        &self,
        config: &AuthConfig,
        token: &str,
        endpoint: Endpoint,
    ) -> Result<Arc<Identity>, Denial> {
        // Compare fixed-length digests and never stop early, so that timing reveals nothing.
        let (digest, mut found) = (digest(&SHA256, token.as_bytes()), None);
        for known in config.static_tokens() {
            if known.digest.ct_eq(digest.as_ref()).into() {
                found = Some(&known.identity);
            }
        }
        match (found, &config.jwt) {
            (Some(identity), _) => Ok(identity.clone()),
            #[cfg(feature = "jwt")]
            (None, Some(jwt)) => jwt::verify(token, jwt, endpoint, &self.keys)
                .await
                .map(Arc::new),
            (None, _) => Err(Denial::Invalid("the token is not known")),
        }
    }

    /// Returns once an accepted request is no longer authorized: its token has expired, been
    /// revoked or lost a scope. `accepted` is the config under which it was accepted. `bearer` is
    /// its token and identity, if that config required a token.
    pub async fn wait_for_revocation(
        &self,
        accepted: Arc<AuthConfig>,
        mut latest: watch::Receiver<Arc<AuthConfig>>,
        bearer: Option<(Arc<str>, Arc<Identity>)>,
        endpoint: Endpoint,
    ) {
        let mut checked = accepted;
        let Some((token, identity)) = bearer else {
            return drop(latest.wait_for(|config| config.is_required()).await);
        };
        loop {
            let changed = latest.wait_for(|config| !Arc::ptr_eq(config, &checked));
            let _ = timeout(time_to_recheck(&identity), async { drop(changed.await) }).await;
            checked = latest.borrow().clone();
            let is_unchanged = |now: Arc<Identity>| {
                (&now.id, &now.tenant, &now.claims)
                    == (&identity.id, &identity.tenant, &identity.claims)
                    && identity
                        .scopes
                        .iter()
                        .all(|scope| now.scopes.contains(scope))
            };
            if !Box::pin(self.identify(&checked, &token, endpoint))
                .await
                .is_ok_and(is_unchanged)
            {
                return;
            }
        }
    }
}

fn time_to_recheck(identity: &Identity) -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    // The check counts whole seconds, so it fails from one second after the leeway.
    let invalid_from = (identity
        .claims
        .get("exp")
        .and_then(|expiry| expiry.as_f64()))
    .map(|expiry| expiry + LEEWAY_SECONDS as f64 + 1.0);
    let remaining = invalid_from.map(|from| from - now.as_secs_f64());
    remaining.map_or(RECHECK_INTERVAL, |seconds| {
        Duration::from_secs_f64(seconds.clamp(1.0, RECHECK_INTERVAL.as_secs_f64()))
    })
}
