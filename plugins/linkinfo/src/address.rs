//! Decides which IP addresses are public, so that a model cannot make the server connect to a
//! private network (SSRF).

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// IANA's special-purpose ranges that are not on the public internet.
const NON_PUBLIC_RANGES: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 \
    172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 \
    198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 ::/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20 \
    4000::/2 8000::/1";

pub fn is_public(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        // A NAT64 gateway forwards this address to the IPv4 address in its last 32 bits.
        IpAddr::V6(address) if address.segments().starts_with(&[0x64, 0xff9b, 0, 0, 0, 0]) => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        address => address,
    };
    !NON_PUBLIC_RANGES.split_whitespace().any(|range| {
        range
            .parse::<IpNet>()
            .expect("a valid range")
            .contains(&address)
    })
}
