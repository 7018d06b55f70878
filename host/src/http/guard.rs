//! Checks `Host` and `Origin` before every route, so that a web page cannot reach the server
//! through the user's browser.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::Response,
};
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

use super::{headers::SESSION, respond::Refusal};
use crate::{
    config::{Authority, Origin, ServerConfig, is_loopback},
    server::Server,
    text::excerpt,
};

pub async fn check(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    check_headers(request.headers(), &server.catalog().config.server)?;
    Ok(next.run(request).await)
}

fn check_headers(headers: &HeaderMap, config: &ServerConfig) -> Result<(), Refusal> {
    let values = |name: HeaderName| {
        headers
            .get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let forbid = |what: &str, value: &str| {
        let message = format!(
            "The {what} `{}` is not allowed; add it to `server.allowed_{what}s` in zmcp.toml",
            excerpt(value, 200)
        );
        Err(Refusal::new(StatusCode::FORBIDDEN, message))
    };
    if !headers.contains_key(header::HOST) {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "The Host header is missing",
        ));
    }
    for value in values(header::HOST) {
        let is_allowed =
            Authority::try_from(value.clone()).is_ok_and(|Authority { host, port }| {
                let is_listed = |listed: &Authority| {
                    listed.host == host && (listed.port.is_none() || listed.port == port)
                };
                is_loopback(&host) || config.allowed_hosts.iter().any(is_listed)
            });
        if !is_allowed {
            return forbid("host", &value);
        }
    }
    for value in values(header::ORIGIN) {
        if !Origin::try_from(value.clone()).is_ok_and(|origin| {
            is_loopback(&origin.host) || config.allowed_origins.contains(&origin)
        }) {
            return forbid("origin", &value);
        }
    }
    Ok(())
}

/// Lets pages read the answers, but only those of origins that the config names: any program can
/// serve a page on loopback.
pub fn cors(config: &ServerConfig) -> Option<CorsLayer> {
    let origins: Vec<HeaderValue> = config
        .allowed_origins
        .iter()
        .filter_map(|origin| origin.text.parse().ok())
        .collect();
    (!origins.is_empty()).then(|| {
        CorsLayer::new()
            .allow_origin(origins)
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([SESSION, header::RETRY_AFTER, header::WWW_AUTHENTICATE])
    })
}
