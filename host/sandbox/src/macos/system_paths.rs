//! The system's own files, which a worker may read without a grant.

use crate::Network;

/// Not all of `/System`, under which the user's own files appear again. Homebrew's `etc` and `var` are
/// left out, since they hold the settings and data of services.
pub const LIBRARIES_AND_DATA: &str = "/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple \
    /usr/lib /usr/share /usr/local/lib /usr/local/Cellar /opt/homebrew/lib /opt/homebrew/Cellar /opt/local/lib /nix/store \
    /private/var/db/timezone /private/etc/localtime /dev/zero /dev/random /dev/urandom";

/// Node and curl do not start if they are refused these.
pub const OPENSSL_SETTINGS: &str = "/private/etc/ssl/openssl.cnf /opt/homebrew/etc/openssl@3/openssl.cnf /usr/local/etc/openssl@3/openssl.cnf";

pub const CERTIFICATES: &str = "/private/etc/ssl/cert.pem /private/etc/ssl/certs /private/var/db/mds/messages \
    /opt/homebrew/etc/ca-certificates /usr/local/etc/ca-certificates";

pub const NAME_LOOKUP: &str =
    "/private/etc/hosts /private/etc/resolv.conf /private/etc/services /private/etc/protocols";

/// `git`, `python3` and `cc` in `/usr/bin` only start their namesakes among Apple's developer tools.
pub const PROGRAMS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/libexec /private/var/select \
    /Library/Developer/CommandLineTools /Applications/Xcode.app /private/var/db/xcode_select_link \
    /Library/Preferences/com.apple.dt.Xcode.plist /Library/Frameworks/Python.framework \
    /usr/local/bin /usr/local/sbin /usr/local/include /usr/local/share /usr/local/etc/gitconfig \
    /opt/homebrew/bin /opt/homebrew/sbin /opt/homebrew/include /opt/homebrew/share /opt/homebrew/etc/gitconfig \
    /opt/local/bin /opt/local/share /private/etc/gitconfig /private/etc/apache2/mime.types";

/// Seatbelt grants a name, so it does not matter if a file is replaced.
pub fn replaceable_system_files(_network: Network) -> &'static [&'static str] {
    &[]
}
