//! The `[auth]` tables.

use std::{collections::HashSet, sync::Arc};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};
use url::Url;
use zmcp_common::net::is_loopback;
use zmcp_plugin_api::Caller as Identity;

use super::values;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuthConfig {
    /// An empty list rejects every token, whereas `None` does not by itself require one.
    pub tokens: Option<Vec<StaticToken>>,
    pub jwt: Option<JwtConfig>,
    #[serde(deserialize_with = "local")]
    pub local: Option<Arc<Identity>>,
    /// Set while a live edit has a mistake in `[auth.local]`, to refuse calls over stdio. Serving
    /// that caller without an identity would expose other data, such as the file store's root.
    #[serde(skip)]
    pub is_local_suspended: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "CallerTable")]
pub struct StaticToken {
    pub token: String,
    pub digest: Vec<u8>,
    pub identity: Arc<Identity>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JwtConfig {
    #[serde(deserialize_with = "values::not_blank")]
    pub issuer: String,
    #[serde(deserialize_with = "values::not_blank")]
    pub audience: String,
    #[serde(deserialize_with = "secure_url")]
    pub jwks_url: Url,
    #[serde(default = "subject")]
    pub id_claim: String,
    pub tenant_claim: Option<String>,
    #[serde(default = "scope_claims")]
    pub scope_claims: Vec<String>,
    /// What clients are told to ask for, if that differs from the scopes that tokens then have.
    #[serde(default, deserialize_with = "some_scopes")]
    pub advertised_scopes: Option<Vec<String>>,
}

/// The contents of `[auth.local]`, or of one `[[auth.tokens]]` table, before validation.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a caller's `id`")]
struct CallerTable {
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

    /// Returns the name under which a client asks for a scope, such as `api://APP/read` for `read`.
    pub fn advertised_name<'a>(&'a self, scope: &'a str) -> &'a str {
        let mut advertised = (self.jwt.iter())
            .flat_map(|jwt| &jwt.advertised_scopes)
            .flatten();
        let is_same = |name: &&String| {
            name.strip_suffix(scope)
                .is_some_and(|start| start.ends_with('/'))
        };
        advertised.find(is_same).map_or(scope, String::as_str)
    }

    /// Removes each token that several callers share, since it identifies none of them. Returns an
    /// error message for each duplicate.
    pub(super) fn remove_shared_tokens(&mut self) -> Vec<String> {
        let (mut seen, mut shared, mut reasons) = (HashSet::new(), HashSet::new(), Vec::new());
        for each in self.static_tokens() {
            if !seen.insert(each.digest.clone()) {
                shared.insert(each.digest.clone());
                reasons.push(format!(
                    "the `token` of `{}` is given twice; each caller needs their own",
                    each.identity.id
                ));
            }
        }
        if let Some(tokens) = &mut self.tokens {
            tokens.retain(|each| !shared.contains(&each.digest));
        }
        reasons
    }
}

impl CallerTable {
    fn identity(self) -> Arc<Identity> {
        let mut identity = Identity::new(
            self.id,
            self.tenant.filter(|tenant| !tenant.trim().is_empty()),
        );
        (identity.scopes, identity.claims) = (self.scopes, self.claims);
        Arc::new(identity)
    }
}

impl TryFrom<CallerTable> for StaticToken {
    type Error = String;

    fn try_from(table: CallerTable) -> Result<Self, String> {
        // A token that was read from a file often ends in a line break.
        let token = table.token.as_deref().unwrap_or_default().trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "the `token` of `{}` must be ASCII with no spaces, and not empty",
                table.id
            ));
        }
        Ok(Self {
            digest: digest(&SHA256, token.as_bytes()).as_ref().to_vec(),
            token: token.to_owned(),
            identity: table.identity(),
        })
    }
}

fn local<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Identity>>, D::Error> {
    match CallerTable::deserialize(deserializer)? {
        CallerTable { token: Some(_), .. } => Err(D::Error::custom(
            "stdio has no `token`; use [[auth.tokens]] for HTTP",
        )),
        table => Ok(Some(table.identity())),
    }
}

fn secure_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let url = values::web_url(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    if url.scheme() == "https" || url.host().is_some_and(|host| is_loopback(&host.to_owned())) {
        Ok(url)
    } else {
        Err(D::Error::custom(
            "use https, since whoever can change these keys can pass for anyone",
        ))
    }
}

fn some_scopes<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    values::scopes(deserializer).map(Some)
}

fn scope_claims() -> Vec<String> {
    ["scope", "scp"].map(str::to_owned).into()
}

fn subject() -> String {
    "sub".to_owned()
}
