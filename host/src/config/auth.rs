//! The `[auth]` tables.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use url::Url;
use zmcp_plugin_api::Caller as Identity;

use super::{is_loopback, values};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuthConfig {
    /// An empty list lets nobody in.
    #[serde(deserialize_with = "tokens")]
    pub tokens: Option<Vec<StaticToken>>,
    pub jwt: Option<JwtConfig>,
    #[serde(deserialize_with = "local")]
    pub local: Option<Arc<Identity>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StaticToken {
    pub token: String,
    pub digest: [u8; 32],
    pub identity: Arc<Identity>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JwtConfig {
    #[serde(deserialize_with = "values::not_blank")]
    pub issuer: String,
    #[serde(deserialize_with = "values::not_blank")]
    pub audience: String,
    #[serde(deserialize_with = "trustworthy_url")]
    pub jwks_url: Url,
    #[serde(default = "subject")]
    pub id_claim: String,
    pub tenant_claim: Option<String>,
}

/// `[auth.local]`, or one of `[[auth.tokens]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    token: Option<String>,
    #[serde(deserialize_with = "values::not_blank")]
    id: String,
    tenant: Option<String>,
    #[serde(default, deserialize_with = "values::scopes")]
    scopes: Vec<String>,
    #[serde(default, deserialize_with = "values::table_as_json")]
    claims: Map<String, Value>,
}

impl AuthConfig {
    /// Whether a request over HTTP needs a token.
    pub fn is_required(&self) -> bool {
        self.tokens.is_some() || self.jwt.is_some()
    }

    pub fn static_tokens(&self) -> &[StaticToken] {
        self.tokens.as_deref().unwrap_or_default()
    }
}

impl Written {
    fn identity(self) -> Arc<Identity> {
        let mut identity = Identity::new(
            self.id,
            self.tenant.filter(|tenant| !tenant.trim().is_empty()),
        );
        (identity.scopes, identity.claims) = (self.scopes, self.claims);
        Arc::new(identity)
    }
}

fn tokens<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<StaticToken>>, D::Error> {
    let mut tokens: Vec<StaticToken> = Vec::new();
    for written in Vec::<Written>::deserialize(deserializer)? {
        let fault = |fault| D::Error::custom(format!("the `token` of `{}` {fault}", written.id));
        // One that comes from a file often ends in a line break.
        let token = written
            .token
            .as_deref()
            .unwrap_or_default()
            .trim()
            .to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(fault("must be ASCII with no spaces, and not empty"));
        } else if tokens.iter().any(|other| other.token == token) {
            return Err(fault("is given twice; each caller needs their own"));
        }
        tokens.push(StaticToken {
            digest: Sha256::digest(&token).into(),
            token,
            identity: written.identity(),
        });
    }
    Ok(Some(tokens))
}

fn local<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Identity>>, D::Error> {
    match Written::deserialize(deserializer)? {
        Written { token: Some(_), .. } => Err(D::Error::custom(
            "stdio has no `token`; use [[auth.tokens]] for HTTP",
        )),
        written => Ok(Some(written.identity())),
    }
}

fn trustworthy_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let url = values::web_url(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    if url.scheme() == "https" || url.host().is_some_and(|host| is_loopback(&host.to_owned())) {
        Ok(url)
    } else {
        Err(D::Error::custom(
            "use https, since whoever can change these keys can pass for anyone",
        ))
    }
}

fn subject() -> String {
    "sub".to_owned()
}
