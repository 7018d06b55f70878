//! Checks a JWT as an OAuth resource server does.

use jsonwebtoken::{AlgorithmFamily, Validation, errors::ErrorKind};
use serde_json::{Map, Value};

use super::{Denial, keys::Keys};
use crate::{config::JwtConfig, protocol::Identity};

/// For the difference between the issuer's clock and ours.
pub const LEEWAY_SECONDS: u64 = 5;

pub async fn verify(token: &str, config: &JwtConfig, keys: &Keys) -> Result<Identity, Denial> {
    let header = jsonwebtoken::decode_header(token)
        .map_err(|_| Denial::Invalid("the token is not known, and is not a signed JWT"))?;
    // Anyone could sign with a public key as the shared secret.
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err(Denial::Invalid("the token's algorithm is not accepted"));
    }
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&config.issuer]);
    validation.set_audience(&[&config.audience]);
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
    let mut reason = UNSIGNED;
    // A second look, at fresh keys, in case they have been rotated.
    for must_be_fresh in [false, true] {
        for key in keys
            .get(&config.jwks_url, must_be_fresh)
            .await
            .ok_or(Denial::NoKeys)?
            .iter()
            .filter(|key| key.fits(&header))
        {
            match jsonwebtoken::decode(token, &key.decoding, &validation) {
                Ok(verified) => return identity(verified.claims, config),
                Err(error) if reason == UNSIGNED => reason = describe(error.kind()),
                Err(_) => {}
            }
        }
        if reason != UNSIGNED {
            break;
        }
    }
    Err(Denial::Invalid(reason))
}

const UNSIGNED: &str = "the token is not signed with a key of the issuer";

fn describe(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidIssuer => "the token is of another issuer",
        ErrorKind::InvalidAudience => "the token is for another audience",
        ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) => {
            "the token lacks a valid exp, iss or aud"
        }
        _ => UNSIGNED,
    }
}

fn identity(claims: Map<String, Value>, config: &JwtConfig) -> Result<Identity, Denial> {
    let name = |claim: &String| match claims.get(claim)? {
        Value::String(text) if !text.trim().is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let id = name(&config.id_claim).ok_or(Denial::Invalid("the token names no subject"))?;
    let mut identity = Identity::new(id, config.tenant_claim.as_ref().and_then(name));
    // Issuers differ in the claim's name, and in whether it is a list.
    let scopes = ["scope", "scp"]
        .into_iter()
        .filter_map(|claim| claims.get(claim));
    let scopes = scopes.flat_map(|scopes| {
        scopes
            .as_array()
            .map_or(std::slice::from_ref(scopes), Vec::as_slice)
    });
    identity.scopes = scopes
        .filter_map(Value::as_str)
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect();
    identity.claims = claims;
    Ok(identity)
}
