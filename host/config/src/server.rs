//! The `[server]` table.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    str::FromStr,
};

use serde::Deserialize;
use url::Url;
use zmcp_common::units::Timeout;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    pub name: String,
    #[serde(skip, default = "own_version")]
    pub version: String,
    pub instructions: Option<String>,
    /// Where to serve HTTP. Without it, zmcp serves stdio.
    pub listen: Option<Address>,
    pub allowed_hosts: Vec<Authority>,
    pub allowed_origins: Vec<Origin>,
    pub signing_key: Option<SigningKey>,
    /// The start of each task's id, by which a load balancer finds this server.
    #[serde(deserialize_with = "crate::values::replica")]
    pub replica: Option<String>,
    pub keep_alive: Timeout,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            name: "zmcp".to_owned(),
            version: own_version(),
            instructions: None,
            listen: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            signing_key: None,
            replica: None,
            keep_alive: Timeout::seconds(15),
        }
    }
}

fn own_version() -> String {
    env!("CARGO_PKG_VERSION").to_owned()
}

/// Written as `HOST:PORT`, or as a port alone for loopback.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);

impl Default for Address {
    fn default() -> Self {
        Self(([127, 0, 0, 1], 8090).into())
    }
}

impl Address {
    pub fn is_loopback(self) -> bool {
        self.0.ip().to_canonical().is_loopback()
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(port) = text.parse() {
            return Ok(Self(SocketAddr::new(Self::default().0.ip(), port)));
        }
        // Prefer IPv4: `localhost` has two addresses, and every client tries the IPv4 one.
        let found = text
            .to_socket_addrs()
            .ok()
            .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        found
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not an address; write one such as 127.0.0.1:8090"))
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A `Host` header's value. Without a port, it stands for that host on any port.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Authority {
    pub host: url::Host,
    pub port: Option<u16>,
}

impl TryFrom<String> for Authority {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let with_port = text
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = with_port.unwrap_or((&text, None));
        let host = url::Host::parse(host).ok().filter(|_| !host.contains('*'));
        let invalid = || format!("`{text}` is not a host; write one such as \"mcp.example.test\"");
        Ok(Self {
            host: host.ok_or_else(invalid)?,
            port,
        })
    }
}

/// An `Origin` header's value, as a browser writes it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin {
    pub text: String,
    pub host: url::Host,
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = Url::parse(&text).ok().filter(|_| !text.contains('*'));
        let origin = url.and_then(|url| {
            let port = url
                .port()
                .map(|port| format!(":{port}"))
                .unwrap_or_default();
            let host = url.host()?.to_owned();
            Some(Self {
                text: format!("{}://{host}{port}", url.scheme()),
                host,
            })
        });
        origin.ok_or_else(|| {
            format!("`{text}` is not an origin; write one such as \"https://app.example.test\"")
        })
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SigningKey(pub String);

impl TryFrom<String> for SigningKey {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        if key.is_empty() {
            Err("it is empty; remove it, or give a long random text")
        } else {
            Ok(Self(key))
        }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("SigningKey")
    }
}
