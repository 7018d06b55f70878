//! Decides which IP addresses are public, so that a model cannot make the server connect to a
//! private network (SSRF).

use std::net::{IpAddr, Ipv4Addr};

/// Whether an address is on the public internet. Loopback, private and link-local addresses are not,
/// and neither are IANA's other special-purpose ranges.
///
/// A tool that fetches a URL from a model should check each address that it connects to.
///
/// ```
/// assert!(!zmcp_plugin_api::is_public_address([192, 168, 0, 1].into()));
/// ```
pub fn is_public_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [169, 254, ..]
                | [172, 16..32, ..]
                | [192, 0, 0 | 2, _]
                | [192, 88, 99, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => match address.segments() {
            // A NAT64 gateway forwards this address to the IPv4 address in its last 32 bits.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                is_public_address(Ipv4Addr::from_bits(address.to_bits() as u32).into())
            }
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002, ..] | [0x3fff, ..0x1000, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::is_public_address;

    #[test]
    fn only_public_addresses_are_public() {
        let others = "0.0.0.0 127.9.9.9 10.0.0.1 172.31.255.255 192.168.1.1 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255 \
            198.19.0.1 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1:: 2001::1";
        let public =
            "1.2.3.4 172.32.0.0 100.128.0.0 ::ffff:1.2.3.4 64:ff9b::1.2.3.4 2a00::1 2001:200::1";
        for (addresses, expected) in [(others, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(
                    is_public_address(address.parse().unwrap()),
                    expected,
                    "{address}"
                );
            }
        }
    }
}
