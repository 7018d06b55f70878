//! Requires a bearer token if the config has `[auth]`.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use zmcp_config::AuthConfig;
use zmcp_pipeline::{Caller, Reply};
use zmcp_protocol::{ErrorKind, RequestId, Revision};

use super::{
    Http, discovery,
    respond::{MissingScopes, Refusal},
};
use crate::{
    auth::{Denial, Endpoint},
    outbox::Answer,
};

/// An axum extractor that authenticates the request. A handler that takes it requires a token.
pub struct Bearer {
    pub caller: Caller,
    metadata_url: Option<String>,
    token: Option<Arc<str>>,
    endpoint: Endpoint,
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
            endpoint: discovery::endpoint_of(request),
            config: config.clone(),
        };
        if !config.is_required() {
            return Ok(bearer);
        }
        bearer.metadata_url = config
            .jwt
            .as_ref()
            .map(|jwt| discovery::metadata_url(request, jwt));
        let (reason, mut challenge) = match token(&request.headers) {
            None => (
                "there is no bearer token",
                "Bearer realm=\"zmcp\"".to_owned(),
            ),
            Some(token) => {
                match Box::pin(http.authenticator.identify(&config, token, bearer.endpoint)).await {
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
                }
            }
        };
        http.server
            .pipeline
            .audit
            .record_unauthenticated(reason)
            .await;
        if let Some(jwt) = &config.jwt {
            let scopes = discovery::scopes_to_request(&http.server.catalog(), jwt).join(" ");
            challenge.extend((!scopes.is_empty()).then(|| format!(", scope=\"{scopes}\"")));
        }
        let refusal = Refusal::new(StatusCode::UNAUTHORIZED, format!("Unauthorized: {reason}"));
        Err(bearer
            .complete_challenge(([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()))
    }
}

impl Bearer {
    /// Completes once this request would no longer be authorized.
    pub fn revoked(&self, http: &Arc<Http>) -> impl Future<Output = ()> + use<> {
        let (http, config, endpoint) = (http.clone(), self.config.clone(), self.endpoint);
        let bearer = self.token.clone().zip(self.caller.identity().cloned());
        async move {
            let latest = http.server.auth.subscribe();
            (http.authenticator)
                .wait_for_revocation(config, latest, bearer, endpoint)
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

    /// Adds the scopes to ask for and `resource_metadata` to the response's `WWW-Authenticate` header, if
    /// it has one.
    pub fn complete_challenge(&self, mut response: Response) -> Response {
        let Some(challenge) = response.headers().get(header::WWW_AUTHENTICATE) else {
            return response;
        };
        let mut challenge = challenge.to_str().unwrap_or_default().to_owned();
        if let Some(MissingScopes(scopes)) = response.extensions().get() {
            let advertised = scopes
                .iter()
                .map(|scope| self.config.advertised_name(scope));
            challenge += &format!(", scope=\"{}\"", Vec::from_iter(advertised).join(" "));
        }
        challenge
            .extend((self.metadata_url.iter()).map(|url| format!(", resource_metadata=\"{url}\"")));
        if let Ok(challenge) = HeaderValue::try_from(challenge) {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = super::headers::single(headers, "authorization")
        .ok()??
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
