//! Follows a link's redirects within limits on count, size and time, and connects only to allowed
//! addresses.

use std::{
    fmt,
    io::Read,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::Serialize;
use ureq::{
    Agent,
    config::Config,
    http::Uri,
    tls::{RootCerts, TlsConfig},
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};
use url::Url;

use crate::{page::Page, truncate};

const MAX_REDIRECTS: usize = 10;
const MAX_URL: usize = 8192;
/// The most bytes of a page to read, after decompression. Some sites have almost a megabyte of
/// script before their title.
const MAX_BODY: u64 = 2 << 20;

#[derive(Serialize, JsonSchema)]
pub struct LinkInfo {
    final_url: String,
    /// Each URL that led on to the next.
    redirects: Vec<Redirect>,
    status: u16,
    time_ms: u64,
    content_type: Option<String>,
    title: Option<String>,
    description: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Redirect {
    url: String,
    status: u16,
}

/// A DNS resolver that fails unless the filter allows every address of the name. Connections use
/// only the addresses that it returns, so a name cannot resolve differently after the check (DNS
/// rebinding).
struct FilteringResolver<Filter>(Filter);

#[derive(Debug)]
struct NotPublic;

pub fn follow(
    url: &str,
    timeout: Duration,
    is_allowed: impl Fn(SocketAddr) -> bool + Send + Sync + 'static,
) -> Result<LinkInfo> {
    let mut url = Url::parse(url).context("That is not a URL such as https://example.com/page")?;
    let (agent, started, mut redirects) = (
        agent(FilteringResolver(is_allowed)),
        Instant::now(),
        Vec::new(),
    );
    loop {
        let short_url = truncate(url.as_str(), 300);
        ensure!(
            ["http", "https"].contains(&url.scheme()),
            "{short_url} is refused: only http and https are followed"
        );
        ensure!(
            url.as_str().len() <= MAX_URL,
            "{short_url} is refused: a URL may have {MAX_URL} characters"
        );
        let request = agent
            .get(url.as_str())
            .config()
            .timeout_global(Some(timeout.saturating_sub(started.elapsed())))
            .build();
        let mut response = request.call().map_err(|error| match error {
            ureq::Error::Timeout(_) => anyhow!("{short_url} timed out after {timeout:?}"),
            ureq::Error::Other(refusal) if refusal.is::<NotPublic>() => {
                anyhow!("{short_url} is refused: {refusal}")
            }
            other => anyhow!(
                "{short_url} cannot be reached: {}",
                truncate(&other.to_string(), 300)
            ),
        })?;
        let header = |name| {
            response
                .headers()
                .get(name)
                .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let (status, content_type) = (response.status().as_u16(), header("content-type"));
        if let (301..=303 | 307 | 308, Some(location)) = (status, header("location")) {
            ensure!(
                redirects.len() < MAX_REDIRECTS,
                "There are more than {MAX_REDIRECTS} redirects; the last is from {short_url}"
            );
            url = url
                .join(&location)
                .with_context(|| format!("{short_url} redirects to something that is not a URL"))?;
            redirects.push(Redirect {
                url: short_url,
                status,
            });
            continue;
        }
        let mut read_result = Ok(0);
        let read_body = || {
            let mut body = Vec::new();
            read_result = response
                .body_mut()
                .as_reader()
                .take(MAX_BODY)
                .read_to_end(&mut body);
            body
        };
        let Page { title, description } = Page::read(content_type.as_deref(), read_body);
        // A read error or a timeout is ignored if the part that did arrive contains the title.
        if let (Err(error), None) = (read_result, &title) {
            bail!("{short_url} answered {status}, but its page timed out or broke off: {error}");
        }
        let (content_type, time_ms) = (
            content_type.map(|text| truncate(&text, 200)),
            started.elapsed().as_millis() as u64,
        );
        return Ok(LinkInfo {
            final_url: url.into(),
            redirects,
            status,
            time_ms,
            content_type,
            title,
            description,
        });
    }
}

fn agent(resolver: impl Resolver) -> Agent {
    #[allow(deprecated, reason = "only for its lack of post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = Config::builder()
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .unversioned_rustls_crypto_provider(provider)
                .build(),
        )
        // A proxy would connect to an address that was never checked.
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("zmcp-linkinfo/", env!("CARGO_PKG_VERSION")))
        .accept("text/html,*/*;q=0.8");
    Agent::with_parts(config.build(), DefaultConnector::new(), resolver)
}

impl<Filter: Fn(SocketAddr) -> bool + Send + Sync + 'static> Resolver
    for FilteringResolver<Filter>
{
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        if addresses.iter().all(|&address| self.0(address)) {
            Ok(addresses)
        } else {
            Err(ureq::Error::Other(Box::new(NotPublic)))
        }
    }
}

impl<Filter> fmt::Debug for FilteringResolver<Filter> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("FilteringResolver")
    }
}

impl fmt::Display for NotPublic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("its address is loopback, private or link-local. The plugin's setting `allow_private` allows those")
    }
}

impl std::error::Error for NotPublic {}
