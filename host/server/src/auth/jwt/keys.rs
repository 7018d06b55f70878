//! The issuer's public keys, fetched from its JWKS and fetched again as they are rotated.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::{DecodingKey, Header, jwk::Jwk};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use url::Url;
use zmcp_common::web::{http_client, root_cause};

/// How long keys are cached, and so how long a key that the issuer has revoked is still accepted.
const LIFETIME: Duration = Duration::from_secs(300);
/// While the issuer cannot be reached, its last keys are used for this long.
const MAX_STALE_AGE: Duration = Duration::from_secs(3600);
/// The minimum time between fetches, because anyone can trigger one by sending a token.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);
/// The delay before retrying a failed fetch, while the cached keys are still usable.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SIZE: usize = 1 << 20;

#[derive(Default)]
pub struct Keys {
    latest: RwLock<Option<Fetched>>,
    /// When the last fetch started. The lock is held during a fetch.
    last_try: Mutex<Option<Instant>>,
}

struct Fetched {
    url: Url,
    at: Instant,
    keys: Arc<[Key]>,
}

pub struct Key {
    pub decoding: DecodingKey,
    listed: Value,
}

impl Key {
    pub fn fits(&self, header: &Header) -> bool {
        let allows = |name: &str, wanted: Value| {
            self.listed
                .get(name)
                .is_none_or(|listed| wanted.is_null() || *listed == wanted)
        };
        self.decoding.family() == header.alg.family()
            && allows("kid", json!(header.kid))
            && allows("alg", json!(header.alg))
            && allows("use", json!("sig"))
    }
}

impl Keys {
    /// Returns the issuer's keys, or `None` if it is unreachable and no usable keys are cached.
    pub async fn get(&self, url: &Url, must_be_fresh: bool) -> Option<Arc<[Key]>> {
        let asked = Instant::now();
        if !must_be_fresh && let Some(keys) = self.younger_than(LIFETIME, url) {
            return Some(keys);
        }
        let usable = self
            .younger_than(MAX_STALE_AGE, url)
            .filter(|_| !must_be_fresh);
        let mut last_try = match (self.last_try.try_lock(), usable) {
            (Ok(last_try), Some(usable))
                if last_try.is_some_and(|tried| tried.elapsed() < RETRY_INTERVAL) =>
            {
                return Some(usable);
            }
            (Ok(last_try), _) => last_try,
            (Err(_), Some(usable)) => return Some(usable),
            (Err(_), None) => self.last_try.lock().await,
        };
        // Skip the fetch if another one started while this call waited for the lock.
        if last_try.is_none_or(|tried| tried < asked) {
            sleep_until(last_try.map_or(asked, |tried| tried + FETCH_INTERVAL)).await;
            *last_try = Some(Instant::now());
            match fetch(url).await {
                Ok(keys) => {
                    *self.latest.write() = Some(Fetched {
                        url: url.clone(),
                        at: Instant::now(),
                        keys,
                    })
                }
                Err(error) => tracing::warn!(
                    "cannot fetch the keys at `auth.jwt.jwks_url`: {}",
                    root_cause(&*error)
                ),
            }
        }
        self.younger_than(MAX_STALE_AGE, url)
    }

    fn younger_than(&self, age: Duration, url: &Url) -> Option<Arc<[Key]>> {
        self.latest
            .read()
            .as_ref()
            .filter(|latest| latest.url == *url && latest.at.elapsed() < age)
            .map(|latest| latest.keys.clone())
    }
}

/// Fetches the JWKS. Keys of unsupported types are skipped.
async fn fetch(url: &Url) -> Result<Arc<[Key]>> {
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<Value>,
    }
    let response = http_client(url, Default::default(), None)
        .await?
        .get(url.clone())
        .timeout(FETCH_TIMEOUT)
        .send()
        .await?
        .error_for_status()?;
    let body = Limited::new(reqwest::Body::from(response), MAX_SIZE)
        .collect()
        .await
        .map_err(|error| anyhow!(error))?;
    let key = |listed: Value| {
        Some(Key {
            decoding: DecodingKey::from_jwk(&Jwk::deserialize(&listed).ok()?).ok()?,
            listed,
        })
    };
    Ok(serde_json::from_slice::<KeySet>(&body.to_bytes())?
        .keys
        .into_iter()
        .filter_map(key)
        .collect())
}
