//! Checks a JWT as an OAuth resource server does.

mod keys;
mod signatures;

use jsonwebtoken::{AlgorithmFamily, Header, Validation, errors::ErrorKind};
pub use keys::Keys;
use serde_json::{Map, Value};
use zmcp_config::JwtConfig;
use zmcp_pipeline::Identity;
use zmcp_protocol::schema::walk::one_or_many;

use super::{Denial, Endpoint, LEEWAY_SECONDS};

pub async fn verify(
    token: &str,
    config: &JwtConfig,
    endpoint: Endpoint,
    keys: &Keys,
) -> Result<Identity, Denial> {
    let header = jsonwebtoken::decode_header(token)
        .map_err(|_| Denial::Invalid("the token is not known, and is not a signed JWT"))?;
    // Reject HMAC: anyone could sign a token by using the public key as the shared secret.
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err(Denial::Invalid("the token's algorithm is not accepted"));
    }
    signatures::install();
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&config.issuer]);
    validation.set_audience(&[&config.audience, &endpoint.audience(config)]);
    validation.set_required_spec_claims(&["exp", "iss"]);
    (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
    let mut reason = UNSIGNED;
    // If no cached key matches, retry with fresh keys in case they were rotated.
    for must_be_fresh in [false, true] {
        for key in keys
            .get(&config.jwks_url, must_be_fresh)
            .await
            .ok_or(Denial::NoKeys)?
            .iter()
            .filter(|key| key.fits(&header))
        {
            match jsonwebtoken::decode(token, &key.decoding, &validation) {
                Ok(verified) => {
                    check_purpose(&header, &verified.claims, config)?;
                    return identity(verified.claims, config);
                }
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
const OTHER_AUDIENCE: &str = "the token is for another audience";
const INCOMPLETE: &str = "the token lacks a valid exp, iss or aud";

/// Checks what jsonwebtoken leaves open: that this is an access token, and that it names an audience.
fn check_purpose(
    header: &Header,
    claims: &Map<String, Value>,
    config: &JwtConfig,
) -> Result<(), Denial> {
    let text = |claim: &str| claims.get(claim).and_then(Value::as_str);
    // Cognito marks an ID token in `token_use`, and Keycloak in `typ`.
    let is_id = |kind: &str| ["id", "id+jwt", "id_token+jwt"].contains(&&*kind.to_lowercase());
    if [text("token_use"), text("typ"), header.typ.as_deref()]
        .into_iter()
        .flatten()
        .any(is_id)
    {
        return Err(Denial::Invalid(
            "the token is an ID token; send the access token",
        ));
    }
    match (claims.get("aud"), text("token_use"), text("client_id")) {
        (Some(Value::String(_)), ..) => Ok(()),
        (Some(Value::Array(all)), ..) if all.iter().all(Value::is_string) => Ok(()),
        // Cognito's access tokens name their app in place of an audience.
        (None, Some("access"), Some(app)) if app == config.audience => Ok(()),
        (None, Some("access"), Some(_)) => Err(Denial::Invalid(OTHER_AUDIENCE)),
        _ => Err(Denial::Invalid(INCOMPLETE)),
    }
}

fn describe(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidIssuer => "the token is of another issuer",
        ErrorKind::InvalidAudience => OTHER_AUDIENCE,
        ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) => INCOMPLETE,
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
    // Issuers differ in whether the claim is a list.
    let scopes = (config.scope_claims.iter()).filter_map(|claim| claims.get(claim));
    identity.scopes = scopes
        .flat_map(one_or_many)
        .filter_map(Value::as_str)
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect();
    identity.claims = claims;
    Ok(identity)
}
