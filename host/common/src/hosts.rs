//! A list of the hosts that a plugin may reach, and the rule for the addresses that they resolve to.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use serde::Deserialize;
use url::Host;
use zmcp_plugin_api::is_public_address;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostList(pub Vec<HostPattern>);

/// An entry such as `api.example.com`, `*.example.com:443`, `127.0.0.1:8080` or `*`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern {
    hosts: Hosts,
    /// `None` for every port.
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    All,
    /// The names under a domain, at any depth, but not the domain itself.
    Under(String),
    Only(Host),
}

// These do not quote the entry, which may be a URL with a password.
const NOT_A_HOST: &str = "write a host with an optional port and no scheme or path, such as \"api.example.com\", \"*.example.com:443\" or \"127.0.0.1:8080\"";
const NOT_A_PORT: &str = "a port is a number from 1 to 65535";

/// Parses a host into the one spelling in which hosts are compared: lower case, Punycode, no final
/// dot, and IPv4 where that is what an address means.
pub fn parse_host(text: &str) -> Option<Host> {
    let is_label = |label: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        !label.is_empty() && label.chars().all(is_allowed)
    };
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) => name.split('.').all(is_label).then_some(Host::Domain(name)),
        Host::Ipv4(address) => Some(Host::Ipv4(address)),
        Host::Ipv6(address) => Some(host_of(address.into())),
    }
}

fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

impl HostList {
    /// `host` must come from [`parse_host`].
    pub fn contains(&self, host: &Host, port: u16) -> bool {
        self.for_port(port).any(|hosts| match (hosts, host) {
            (Hosts::All, _) => true,
            (Hosts::Under(domain), Host::Domain(name)) => {
                (name.strip_suffix(domain)).is_some_and(|labels| labels.ends_with('.'))
            }
            (Hosts::Under(_), _) => false,
            (Hosts::Only(listed), host) => listed == host,
        })
    }

    /// Whether a listed host may be reached at this address. Whoever controls a name can point it at
    /// this machine or its network, so an address that is not public must be listed itself.
    pub fn allows_address(&self, address: SocketAddr) -> bool {
        let itself = Hosts::Only(host_of(address.ip()));
        is_public_address(address.ip())
            || self.for_port(address.port()).any(|hosts| *hosts == itself)
    }

    fn for_port(&self, port: u16) -> impl Iterator<Item = &Hosts> {
        (self.0.iter())
            .filter(move |pattern| pattern.port.is_none_or(|listed| listed == port))
            .map(|pattern| &pattern.hosts)
    }
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return format!("[{address}]").parse();
        } else if text.contains(['/', '@']) {
            return Err(NOT_A_HOST);
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => {
                let port = port.parse().ok().filter(|&port| port != 0);
                (host, Some(port.ok_or(NOT_A_PORT)?))
            }
            None => (text, None),
        };
        let hosts = match host.strip_prefix("*.").map(parse_host) {
            _ if host == "*" => Hosts::All,
            Some(Some(Host::Domain(domain))) => Hosts::Under(domain),
            Some(_) => return Err(NOT_A_HOST),
            None => Hosts::Only(parse_host(host).ok_or(NOT_A_HOST)?),
        };
        Ok(Self { hosts, port })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.hosts {
            Hosts::All => f.write_str("*"),
            Hosts::Under(domain) => write!(f, "*.{domain}"),
            Hosts::Only(host) => write!(f, "{host}"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn list(entries: &str) -> HostList {
        HostList(
            entries
                .split(' ')
                .map(|entry| entry.parse().unwrap())
                .collect(),
        )
    }

    #[test]
    fn a_list_contains_its_hosts_in_any_spelling_and_no_lookalike() {
        let list = list("API.example.test. *.cdn.example.test:443 bücher.test 127.0.0.1:8080 ::1");
        for (host, port, expected) in [
            ("api.example.test", 1, true),
            ("Api.Example.TEST.", 443, true),
            ("a.api.example.test", 443, false),
            ("api.example.test.other.test", 443, false),
            ("a.cdn.example.test", 443, true),
            ("a.b.cdn.example.test", 443, true),
            ("a.cdn.example.test", 80, false),
            ("cdn.example.test", 443, false),
            ("mycdn.example.test", 443, false),
            ("xn--bcher-kva.test", 443, true),
            ("[::ffff:127.0.0.1]", 8080, true),
            ("2130706433", 8080, true),
            ("127.0.0.1", 8081, false),
            ("[::1]", 22, true),
        ] {
            assert_eq!(
                list.contains(&parse_host(host).unwrap(), port),
                expected,
                "{host}:{port}"
            );
        }
    }

    #[test]
    fn an_address_that_is_not_public_must_be_listed_itself() {
        let list = list("* *.example.test localhost 127.0.0.1:8080 10.0.0.7 [fd00::1]:443");
        for (address, expected) in [
            ("1.2.3.4:443", true),
            ("[2a00::1]:443", true),
            ("127.0.0.1:8080", true),
            ("[::ffff:127.0.0.1]:8080", true),
            ("127.0.0.1:22", false),
            ("127.0.0.2:8080", false),
            ("0.0.0.0:8080", false),
            ("[::1]:8080", false),
            ("10.0.0.7:5432", true),
            ("10.0.0.8:5432", false),
            ("[64:ff9b::10.0.0.8]:5432", false),
            ("169.254.0.1:80", false),
            ("[fd00::1]:443", true),
            ("[fd00::1]:80", false),
        ] {
            assert_eq!(
                list.allows_address(address.parse().unwrap()),
                expected,
                "{address}"
            );
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for entry in [
            "",
            "https://a.test",
            "a.test/v1",
            "me@a.test",
            "a b",
            "a.test,b.test",
            "*a.test",
            "a.*.test",
            "*.",
            "*.1.2.3.4",
            ".a.test",
            "10.0.0.0/8",
            "a.test:",
            "a.test:0",
            "a.test:65536",
            "a.test:*",
        ] {
            assert!(entry.parse::<HostPattern>().is_err(), "{entry}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_is_printed_as_one_that_means_the_same(text in "(\\*\\.)?[a-cAé0-2.:\\[\\]-]{1,9}(:[0-9]{1,5})?") {
            if let Ok(pattern) = text.parse::<HostPattern>() {
                prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
            }
        }
    }
}
