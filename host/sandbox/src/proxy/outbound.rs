//! Checks a destination against the list of hosts, and connects to it: directly, or through the
//! operator's own proxy.

use std::{
    error::Error,
    io,
    net::{SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use hyper::Uri;
use hyper_util::client::{
    legacy::connect::{
        HttpConnector,
        dns::Name,
        proxy::{SocksV5, Tunnel},
    },
    proxy::matcher::{Intercept, Matcher},
};
use tokio::{net::TcpStream, sync::Semaphore, time::timeout};
use tower::ServiceExt;
use url::Host;
use zmcp_common::{
    hosts::{HostList, parse_host},
    net, os,
};

use crate::OuterProxies;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Behind a company's proxy, a lookup of an outside name often gets no answer at all.
const LOOKUP_TIMEOUT_BEHIND_PROXY: Duration = Duration::from_secs(2);

/// A lookup holds one of the server's blocking threads, even after it has timed out.
const MAX_LOOKUPS: usize = 16;

type AnyError = Box<dyn Error + Send + Sync>;

/// What all of one worker's connections share.
pub struct Outbound {
    hosts: HostList,
    /// An error fails every connection, since ignoring it would bypass the operator's proxy.
    outer: Result<Matcher, AnyError>,
    lookups: Arc<Semaphore>,
}

impl Outbound {
    pub fn new(hosts: HostList, outer: OuterProxies) -> Self {
        let OuterProxies {
            all,
            http,
            https,
            exempt,
        } = outer;
        let matcher = Matcher::builder()
            .all(all)
            .http(http)
            .https(https)
            .no(exempt);
        Self {
            hosts,
            outer: matcher.build_strict().map_err(Into::into),
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
        }
    }
}

pub struct Destination {
    host: Host,
    port: u16,
    is_tunnel: bool,
}

pub struct Connection {
    pub stream: TcpStream,
    /// Set if the stream leads to an HTTP proxy, and not to the destination itself.
    pub outer_proxy: Option<Intercept>,
}

pub enum Failure {
    BadRequest,
    NotListed { host: String, port: u16 },
    PrivateAddress { host: String, address: SocketAddr },
    Unreachable(String),
}

impl Destination {
    pub fn of(uri: &Uri, is_tunnel: bool) -> Option<Self> {
        let port = match uri.scheme_str() {
            None if is_tunnel => uri.port_u16()?,
            Some("http") if !is_tunnel => uri.port_u16().unwrap_or(80),
            _ => return None,
        };
        Some(Self {
            host: parse_host(uri.host()?)?,
            port,
            is_tunnel,
        })
    }

    pub fn authority(&self) -> String {
        match self.port {
            80 => self.host.to_string(),
            port => format!("{}:{port}", self.host),
        }
    }

    pub async fn connect(
        &self,
        Outbound {
            hosts,
            outer,
            lookups,
        }: &Outbound,
    ) -> Result<Connection, Failure> {
        // Check before any lookup, since a name can itself carry data to whoever serves it.
        if !hosts.contains(&self.host, self.port) {
            let (host, port) = (self.host.to_string(), self.port);
            return Err(Failure::NotListed { host, port });
        }
        // Some clients tunnel plain HTTP too.
        let scheme = if self.is_tunnel && self.port != 80 {
            "https"
        } else {
            "http"
        };
        let uri = Uri::try_from(format!("{scheme}://{}:{}/", self.host, self.port));
        let uri = uri.map_err(|_| Failure::BadRequest)?;
        let outer = outer.as_ref().map_err(|error| self.unreachable(&**error))?;
        let connected = match outer.intercept(&uri) {
            None => {
                let resolved = self
                    .resolve(lookups)
                    .await
                    .map_err(|error| self.unreachable(&error))?;
                timeout(
                    CONNECT_TIMEOUT,
                    connect_directly(self.allowed(resolved, hosts)?, uri),
                )
                .await
            }
            // That proxy resolves the name again, and may be the only one that can. It could pick any
            // of the addresses, so each must be allowed.
            Some(proxy) => {
                if let Ok(Ok(resolved)) =
                    timeout(LOOKUP_TIMEOUT_BEHIND_PROXY, self.resolve(lookups)).await
                {
                    for address in resolved {
                        self.allowed(vec![address], hosts)?;
                    }
                }
                timeout(CONNECT_TIMEOUT, self.connect_through(proxy, uri)).await
            }
        };
        let connected = connected.unwrap_or_else(|_| Err("connecting timed out".into()));
        connected.map_err(|error| self.unreachable(&*error))
    }

    pub fn unreachable(&self, error: &(dyn Error + 'static)) -> Failure {
        let cause = net::innermost_cause(error);
        Failure::Unreachable(format!(
            "zmcp cannot reach {}:{}: {cause}",
            self.host, self.port
        ))
    }

    async fn resolve(&self, lookups: &Arc<Semaphore>) -> io::Result<Vec<SocketAddr>> {
        let authority = format!("{}:{}", self.host, self.port);
        if let Ok(address) = authority.parse() {
            return Ok(vec![address]);
        }
        let permit = lookups.clone().acquire_owned().await;
        os::blocking(move || {
            let _permit = permit;
            authority.to_socket_addrs().map(Iterator::collect)
        })
        .await
    }

    fn allowed(
        &self,
        mut resolved: Vec<SocketAddr>,
        hosts: &HostList,
    ) -> Result<Vec<SocketAddr>, Failure> {
        // Most local services listen on IPv4, so that is the address to name.
        let example = resolved.iter().copied().min_by_key(SocketAddr::is_ipv6);
        resolved.retain(|&address| hosts.allows_address(address));
        match example {
            Some(address) if resolved.is_empty() => Err(Failure::PrivateAddress {
                host: self.host.to_string(),
                address,
            }),
            _ => Ok(resolved),
        }
    }

    async fn connect_through(&self, proxy: Intercept, to: Uri) -> Result<Connection, AnyError> {
        let (address, mut connector) = (proxy.uri().clone(), HttpConnector::new());
        connector.enforce_http(false);
        connector.set_nodelay(true);
        let (stream, outer_proxy) = match address.scheme_str() {
            Some("http") if !self.is_tunnel => (connector.oneshot(address).await?, Some(proxy)),
            Some("http") => {
                let mut tunnel = Tunnel::new(address, connector);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                (tunnel.oneshot(to).await?, None)
            }
            Some("socks5" | "socks5h") => {
                let mut socks = SocksV5::new(address, connector);
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                (socks.oneshot(to).await?, None)
            }
            _ => return Err("the server's proxy must have an http:// or a socks5:// URL".into()),
        };
        let stream = stream.into_inner();
        Ok(Connection {
            stream,
            outer_proxy,
        })
    }
}

/// Connects only to the addresses that were checked, so the name cannot resolve differently in
/// between (DNS rebinding). The connector tries IPv4 and IPv6 side by side.
async fn connect_directly(addresses: Vec<SocketAddr>, to: Uri) -> Result<Connection, AnyError> {
    let checked = move |_: Name| std::future::ready(io::Result::Ok(addresses.clone().into_iter()));
    let mut connector = HttpConnector::new_with_resolver(tower::service_fn(checked));
    connector.enforce_http(false);
    connector.set_nodelay(true);
    Ok(Connection {
        stream: connector.oneshot(to).await?.into_inner(),
        outer_proxy: None,
    })
}
