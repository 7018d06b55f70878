//! Seals the state that clients carry, so that any replica with the key can trust it, and no client
//! can read it: an upstream's state may hold what was injected.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey},
    digest::{SHA256, digest},
};
use serde::{Serialize, de::DeserializeOwned};
use zmcp_config::SigningKey;

pub struct Sealer(LessSafeKey);

impl Sealer {
    /// Without a key, a random one is used, so only this process can open what it seals.
    pub fn new(key: Option<&SigningKey>) -> Self {
        let key = digest(
            &SHA256,
            &key.map_or_else(|| random::<32>().into(), |key| key.0.clone().into_bytes()),
        );
        Self(LessSafeKey::new(
            UnboundKey::new(&CHACHA20_POLY1305, key.as_ref()).expect("a key of the right length"),
        ))
    }

    /// Encrypts `contents` into a token. `binding` is associated data: it is not stored in the
    /// token, but [`Sealer::open`] must be given the same value.
    pub fn seal(
        &self,
        binding: &impl Serialize,
        contents: &impl Serialize,
        lifetime: Duration,
    ) -> String {
        let (nonce, mut sealed) = (random(), json(&(now() + lifetime.as_millis(), contents)));
        self.0
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(json(binding)),
                &mut sealed,
            )
            .expect("a message is far shorter than the cipher's limit");
        BASE64.encode([&nonce[..], &sealed].concat())
    }

    /// Returns `None` if the token is forged, has expired or was sealed with a different `binding`.
    pub fn open<T: DeserializeOwned>(&self, binding: &impl Serialize, token: &str) -> Option<T> {
        let mut token = BASE64.decode(token).ok()?;
        let (nonce, sealed) = token.split_first_chunk_mut()?;
        let opened = self
            .0
            .open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::from(json(binding)),
                sealed,
            )
            .ok()?;
        let (expiry, contents): (u128, T) = serde_json::from_slice(opened).ok()?;
        (now() < expiry).then_some(contents)
    }
}

/// Returns 128 random bits in base64.
pub fn random_token() -> String {
    BASE64.encode(random::<16>())
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("what is sealed is plain JSON")
}

fn now() -> u128 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn only_an_unchanged_token_is_accepted(contents in ".*", at: Index, replacement in "[A-Za-z0-9._-]{0,2}") {
            let sealer = Sealer::new(Some(&SigningKey("key".into())));
            let token = sealer.seal(&"binding", &contents, Duration::from_secs(3600));
            let (mut changed, at) = (token.clone(), at.index(token.len()));
            changed.replace_range(at..=at, &replacement);
            prop_assert_eq!(sealer.open::<String>(&"binding", &changed).is_some(), changed == token);
            prop_assert_eq!(sealer.open::<String>(&"another", &token), None);
            prop_assert_eq!(sealer.open(&"binding", &token), Some(contents));
        }
    }
}
