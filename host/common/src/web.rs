//! The HTTP client for upstreams, JWT keys, Ollama and downloads.

use std::{error::Error, sync::Arc, time::Duration};

use reqwest::{cookie::Jar, header::HeaderMap, redirect::Policy};
use url::{Host, Url};

use crate::os;

/// Builds a client for requests to `url`'s origin. `headers` go with every request, so the client
/// never follows a redirect to another origin.
pub async fn http_client(
    url: &Url,
    headers: HeaderMap,
    cookies: Option<Arc<Jar>>,
) -> reqwest::Result<reqwest::Client> {
    let origin = url.origin();
    let redirects = Policy::custom(move |next| {
        if next.url().origin() == origin && next.previous().len() < 5 {
            next.follow()
        } else {
            next.stop()
        }
    });
    let mut builder = builder_for(url)
        .default_headers(headers)
        .redirect(redirects)
        // An idle connection keeps its read buffer, which a large response grows to 400 kB.
        .pool_max_idle_per_host(16);
    if let Some(jar) = cookies {
        builder = builder.cookie_provider(jar);
    }
    if url.scheme() == "http" {
        // Loading the system's certificates is slow, and fails if there are none.
        builder = builder.tls_certs_only([]);
    }
    // Building the client reads the system's certificates from the disk.
    os::blocking(|| builder.build()).await
}

/// Builds a client for one file, which follows redirects to any host, as release pages need.
pub async fn download_client(url: &Url, idle_time: Duration) -> reqwest::Result<reqwest::Client> {
    let builder = builder_for(url).read_timeout(idle_time).referer(false);
    os::blocking(|| builder.build()).await
}

fn builder_for(url: &Url) -> reqwest::ClientBuilder {
    use_ring();
    let builder = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
    match url
        .host()
        .is_some_and(|host| crate::net::is_loopback(&Host::to_owned(&host)))
    {
        true => builder.no_proxy(),
        false => builder,
    }
}

/// Chooses the cryptography for TLS. No HTTP client can be built before that.
pub fn use_ring() {
    // This fails only if a provider is already installed.
    #[allow(deprecated, reason = "only for its lack of post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Describes the innermost cause of an error. The outer ones name the URL, which may hold a secret.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = crate::net::innermost_cause(error);
    match innermost
        .downcast_ref::<reqwest::Error>()
        .and_then(reqwest::Error::status)
    {
        Some(status) => format!("the server answered {status}"),
        None => innermost.to_string(),
    }
}
