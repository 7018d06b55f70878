//! Chooses which of the system's own files a worker may read without a grant.

use crate::Network;
#[cfg(target_os = "linux")]
use crate::linux::system_paths::*;
#[cfg(target_os = "macos")]
use crate::macos::system_paths::*;

/// Returns the system paths that every worker with these grants may read.
pub fn system_paths(network: Network, programs: bool) -> Vec<&'static str> {
    let has_network = network != Network::None;
    let lists = [
        (true, LIBRARIES_AND_DATA),
        (has_network || programs, OPENSSL_SETTINGS),
        (has_network, CERTIFICATES),
        (network == Network::Any, NAME_LOOKUP),
        (programs, PROGRAMS),
    ];
    lists
        .into_iter()
        .filter(|(needed, _)| *needed)
        .flat_map(|(_, list)| list.split_whitespace())
        .collect()
}
