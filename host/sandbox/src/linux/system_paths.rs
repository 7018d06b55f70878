//! The system's own files, which a worker may read without a grant.

use crate::Network;

/// Nix, Guix and Homebrew keep their libraries outside `/usr`. Homebrew's `etc` and `var` are left
/// out, since they hold the settings and data of services.
pub const LIBRARIES_AND_DATA: &str = "/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /usr/local/lib64 /etc/ld.so.cache \
    /nix/store /gnu/store /home/linuxbrew/.linuxbrew/Cellar /home/linuxbrew/.linuxbrew/lib \
    /usr/share/zoneinfo /etc/localtime /etc/timezone /usr/share/locale /dev/zero /dev/random /dev/urandom \
    /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu";

/// Node does not start if it is refused these.
pub const OPENSSL_SETTINGS: &str = "/etc/ssl/openssl.cnf /etc/pki/tls/openssl.cnf /etc/pki/tls/openssl.d \
    /etc/crypto-policies /home/linuxbrew/.linuxbrew/etc/openssl@3/openssl.cnf";

/// Not all of `/etc/ssl` or `/etc/pki`, which hold private keys too.
pub const CERTIFICATES: &str = "/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/pki/tls/certs /etc/pki/ca-trust \
    /etc/ca-certificates /var/lib/ca-certificates /usr/share/ca-certificates /usr/local/share/ca-certificates \
    /home/linuxbrew/.linuxbrew/etc/ca-certificates";

/// systemd-resolved replaces its `resolv.conf` at each network change, so its folder is granted.
pub const NAME_LOOKUP: &str = "/etc/hosts /etc/host.conf /etc/resolv.conf /run/systemd/resolve /etc/nsswitch.conf \
    /etc/gai.conf /etc/services /etc/protocols";

pub const PROGRAMS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/libexec /usr/share /usr/include \
    /usr/local/bin /usr/local/sbin /usr/local/libexec /usr/local/include /usr/local/share \
    /home/linuxbrew/.linuxbrew/bin /home/linuxbrew/.linuxbrew/sbin /home/linuxbrew/.linuxbrew/include \
    /home/linuxbrew/.linuxbrew/share /home/linuxbrew/.linuxbrew/etc/gitconfig \
    /etc/gitconfig /etc/mime.types /etc/os-release /etc/lsb-release /etc/debian_version \
    /proc/stat /proc/loadavg /proc/uptime /proc/version";

/// Returns those of the system's files that are replaced in the ordinary course of things.
pub fn replaceable_system_files(network: Network) -> &'static [&'static str] {
    match network {
        Network::Any => &["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"],
        Network::Proxy | Network::None => &[],
    }
}
