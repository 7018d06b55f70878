//! Tells an OAuth client where to get a token, and which scopes to ask for (RFC 9728).

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    extract::State,
    http::{StatusCode, request::Parts},
    response::Response,
};
use serde_json::json;
use url::Url;
use zmcp_config::{JwtConfig, web_url};
use zmcp_pipeline::Catalog;

use super::{
    Http,
    headers::mount_prefix,
    respond::{self, Refusal},
};
use crate::auth::Endpoint;

pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// The protected resource metadata of the endpoint that the path ends in.
pub async fn metadata(State(http): State<Arc<Http>>, request: Parts) -> Result<Response, Refusal> {
    let catalog = http.server.catalog();
    let jwt = (catalog.config.auth.jwt.as_ref())
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "This server does not use OAuth"))?;
    let endpoint = endpoint_of(&request);
    let resource = match web_url(&jwt.audience) {
        Ok(_) => endpoint.audience(jwt),
        Err(_) => base_url(&request, jwt) + endpoint.path(),
    };
    let mut metadata = json!({
        "resource": resource,
        "authorization_servers": Vec::from_iter(web_url(&jwt.issuer).is_ok().then_some(&jwt.issuer)),
        "bearer_methods_supported": ["header"],
    });
    let scopes = scopes_to_request(&catalog, jwt);
    if !scopes.is_empty() {
        metadata["scopes_supported"] = json!(scopes);
    }
    Ok(respond::json(StatusCode::OK, metadata.to_string().into()))
}

pub fn endpoint_of(request: &Parts) -> Endpoint {
    let path = request.uri.path().trim_end_matches('/');
    match path.ends_with(Endpoint::Sse.path()) || path == super::sse::MESSAGE_PATH {
        true => Endpoint::Sse,
        false => Endpoint::Mcp,
    }
}

pub fn metadata_url(request: &Parts, jwt: &JwtConfig) -> String {
    let suffix = match endpoint_of(request) {
        Endpoint::Mcp => "",
        other => other.path(),
    };
    format!("{}{METADATA_PATH}{suffix}", base_url(request, jwt))
}

pub fn scopes_to_request<'a>(catalog: &'a Catalog, jwt: &'a JwtConfig) -> Vec<&'a str> {
    let checked = (catalog.tools.values())
        .flat_map(|tool| &tool.scopes)
        .chain(catalog.config.scopes());
    let scopes: BTreeSet<&String> = match &jwt.advertised_scopes {
        Some(advertised) => advertised.iter().collect(),
        None => checked.collect(),
    };
    scopes.into_iter().map(String::as_str).collect()
}

/// Returns the base URL that the client used. The guard has already checked `Host`.
fn base_url(request: &Parts, jwt: &JwtConfig) -> String {
    let header = |name| {
        request
            .headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let host = header("host");
    let public = (Url::parse(&jwt.audience).ok())
        .filter(|audience| audience.authority().eq_ignore_ascii_case(host));
    // Only the audience tells of a path that a proxy has removed.
    if let Some(base) = public.as_ref().and(Endpoint::public_base(jwt)) {
        return base.to_owned();
    }
    let is_secure = public.is_some_and(|audience| audience.scheme() == "https")
        || header("x-forwarded-proto") == "https";
    let scheme = if is_secure { "https" } else { "http" };
    format!("{scheme}://{host}{}", mount_prefix(request))
}
