//! Requires a bearer token if the config has `[auth]`, and tells clients where to get one.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    extract::{FromRequestParts, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde_json::json;
use url::Url;
use zmcp_config::{AuthConfig, JwtConfig, web_url};
use zmcp_pipeline::{Caller, Reply};
use zmcp_protocol::{ErrorKind, RequestId, Revision};

use super::{
    Http,
    headers::mount_prefix,
    respond::{self, Refusal},
};
use crate::{auth::Denial, outbox::Answer};

pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// An axum extractor that authenticates the request. A handler that takes it requires a token.
pub struct Bearer {
    pub caller: Caller,
    metadata_url: Option<String>,
    token: Option<Arc<str>>,
    /// The config that the request was checked against.
    config: Arc<AuthConfig>,
}

impl FromRequestParts<Arc<Http>> for Bearer {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, http: &Arc<Http>) -> Result<Self, Response> {
        let config = http.server.auth.borrow().clone();
        let mut bearer = Self {
            caller: Caller::Anonymous,
            metadata_url: None,
            token: None,
            config: config.clone(),
        };
        if !config.is_required() {
            return Ok(bearer);
        }
        bearer.metadata_url = config
            .jwt
            .as_ref()
            .map(|jwt| base_url(request, jwt) + METADATA_PATH);
        let (reason, challenge) =
            match token(&request.headers) {
                None => (
                    "there is no bearer token",
                    "Bearer realm=\"zmcp\"".to_owned(),
                ),
                Some(token) => match Box::pin(http.authenticator.identify(&config, token)).await {
                    Ok(identity) => {
                        return Ok(Self {
                            caller: Caller::Authenticated(identity),
                            token: Some(token.into()),
                            ..bearer
                        });
                    }
                    Err(Denial::Invalid(reason)) => (
                        reason,
                        format!("Bearer error=\"invalid_token\", error_description=\"{reason}\""),
                    ),
                    Err(Denial::NoKeys) => return Err(Refusal::from(ErrorKind::Busy.refused(
                        "The token cannot be checked, since its issuer's keys cannot be fetched.",
                    ))
                    .into_response()),
                },
            };
        http.server
            .pipeline
            .audit
            .record_unauthenticated(reason)
            .await;
        let refusal = Refusal::new(StatusCode::UNAUTHORIZED, format!("Unauthorized: {reason}"));
        Err(bearer
            .complete_challenge(([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()))
    }
}

impl Bearer {
    /// Completes once this request would no longer be authorized.
    pub fn revoked(&self, http: &Arc<Http>) -> impl Future<Output = ()> + use<> {
        let (http, config) = (http.clone(), self.config.clone());
        let bearer = self.token.clone().zip(self.caller.identity().cloned());
        async move {
            let latest = http.server.auth.subscribe();
            (http.authenticator)
                .wait_for_revocation(config, latest, bearer)
                .await
        }
    }

    /// Cancels `answer` if the token becomes invalid before it is done. `id` is the request's id.
    pub fn guard(&self, http: &Arc<Http>, id: Option<RequestId>, answer: Answer) -> Answer {
        let revoked = self.revoked(http);
        Box::pin(async move {
            tokio::select! {
                biased;
                // Check this first: the token may have been revoked while the body was arriving.
                () = revoked => {
                    let message = "Unauthorized: the token has expired or been revoked, so the request was ended. It may have run.";
                    let error = ErrorKind::Unauthorized.failed(message);
                    Some(Reply::error(id.as_ref(), &error, Revision::LATEST))
                }
                reply = answer => reply,
            }
        })
    }

    /// Adds `resource_metadata` to the response's `WWW-Authenticate` header, if it has one.
    pub fn complete_challenge(&self, mut response: Response) -> Response {
        if let (Some(url), Some(challenge)) = (
            &self.metadata_url,
            response.headers_mut().get_mut(header::WWW_AUTHENTICATE),
        ) && let Ok(longer) = HeaderValue::from_bytes(
            &[
                challenge.as_bytes(),
                format!(", resource_metadata=\"{url}\"").as_bytes(),
            ]
            .concat(),
        ) {
            *challenge = longer;
        }
        response
    }
}

/// RFC 9728's protected resource metadata.
pub async fn metadata(State(http): State<Arc<Http>>, request: Parts) -> Result<Response, Refusal> {
    let catalog = http.server.catalog();
    let jwt = catalog
        .config
        .auth
        .jwt
        .as_ref()
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "This server does not use OAuth"))?;
    let scopes: BTreeSet<&String> = catalog
        .tools
        .values()
        .flat_map(|tool| &tool.scopes)
        .chain(catalog.config.scopes())
        .collect();
    let mut metadata = json!({
        "resource": if web_url(&jwt.audience).is_ok() { jwt.audience.clone() } else { base_url(&request, jwt) + "/mcp" },
        "authorization_servers": Vec::from_iter(web_url(&jwt.issuer).is_ok().then_some(&jwt.issuer)),
        "bearer_methods_supported": ["header"],
    });
    if !scopes.is_empty() {
        metadata["scopes_supported"] = json!(scopes);
    }
    Ok(respond::json(StatusCode::OK, metadata.to_string().into()))
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = super::headers::single(headers, "authorization")
        .ok()??
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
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
    let is_public = Url::parse(&jwt.audience).is_ok_and(|audience| {
        audience.scheme() == "https" && audience.authority().eq_ignore_ascii_case(host)
    });
    let scheme = if is_public || header("x-forwarded-proto") == "https" {
        "https"
    } else {
        "http"
    };
    format!("{scheme}://{host}{}", mount_prefix(request))
}
