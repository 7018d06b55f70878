//! Checks `Host` and `Origin` before every route, so that a web page cannot reach the server
//! through the user's browser.

use std::{panic::AssertUnwindSafe, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::Response,
};
use futures_util::FutureExt;
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};
use url::Host;
use zmcp_common::{net::is_loopback, text::excerpt};
use zmcp_config::{Authority, Config, Origin, ServerConfig};
use zmcp_protocol::CallError;

use super::{
    METRICS_PATH,
    headers::{self, SESSION},
    respond::Refusal,
};
use crate::Server;

pub async fn check(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let config = server.catalog().config.clone();
    check_size(request.headers())?;
    if !is_safe_scrape(&request, &config) {
        check_host(request.headers(), &config.server)?;
    }
    check_origin(request.headers(), &config.server)?;
    let respond = async {
        let Some(cors) = cors(&config.server) else {
            return next.run(request).await;
        };
        let Ok(response) = cors.layer(next).oneshot(request).await;
        response
    };
    // Catch panics, or hyper would close the connection without a response.
    let responded = AssertUnwindSafe(respond).catch_unwind().await;
    responded.map_err(|_| CallError::panicked().into())
}

/// Prometheus names each pod's own address as the host. The `Host` check stops a web page that has
/// pointed its own name at this server, and such a page has no token and cannot have an address as its name.
fn is_safe_scrape(request: &Request, config: &Config) -> bool {
    let names_an_address = || {
        let host = headers::single(request.headers(), "host").ok().flatten();
        let host = host.and_then(|host| Authority::try_from(host.to_owned()).ok());
        host.is_some_and(|given| !matches!(given.host, Host::Domain(_)))
    };
    request.uri().path() == METRICS_PATH && (config.auth.is_required() || names_an_address())
}

/// hyper's own limit is only approximate, and its refusal has no message.
fn check_size(headers: &HeaderMap) -> Result<(), Refusal> {
    let size: usize = headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len())
        .sum();
    if size > 64 << 10 {
        return Err(Refusal::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "The headers may total 64 KiB",
        ));
    }
    Ok(())
}

fn check_host(headers: &HeaderMap, config: &ServerConfig) -> Result<(), Refusal> {
    if !headers.contains_key(header::HOST) {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "The Host header is missing",
        ));
    }
    check_each(headers, header::HOST, |Authority { host, port }| {
        let is_listed = |listed: &Authority| {
            listed.host == host && (listed.port.is_none() || listed.port == port)
        };
        is_loopback(&host) || config.allowed_hosts.iter().any(is_listed)
    })
}

pub fn check_origin(headers: &HeaderMap, config: &ServerConfig) -> Result<(), Refusal> {
    check_each(headers, header::ORIGIN, |origin: Origin| {
        is_loopback(&origin.host) || config.allowed_origins.contains(&origin)
    })
}

fn check_each<T: TryFrom<String>>(
    headers: &HeaderMap,
    name: HeaderName,
    is_allowed: impl Fn(T) -> bool,
) -> Result<(), Refusal> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let Some(refused) = headers
        .get_all(&name)
        .iter()
        .find(|value| !T::try_from(text(value)).is_ok_and(&is_allowed))
    else {
        return Ok(());
    };
    let message = format!(
        "The {name} `{}` is not allowed; add it to `server.allowed_{name}s` in zmcp.toml",
        excerpt(&text(refused), 200)
    );
    Err(Refusal::new(StatusCode::FORBIDDEN, message))
}

/// Builds the CORS layer for the configured origins only. Loopback origins are not included by
/// default, because any program can serve a page on loopback.
fn cors(config: &ServerConfig) -> Option<CorsLayer> {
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
