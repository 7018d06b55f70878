//! Restricts a worker to its granted paths with Landlock.

use std::{fs::File, path::Path};

use landlock::{
    ABI, Access, AccessFs, BitFlags, LandlockStatus, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use crate::{Confinement, Gap};

/// The oldest ABI that has every feature used here. A newer one would deny more, but only on some
/// kernels.
const LANDLOCK_ABI: ABI = ABI::V6;

const LIBRARIES_AND_DATA: &str = "/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /usr/local/lib64 /etc/ld.so.cache \
    /usr/share/zoneinfo /etc/localtime /etc/timezone /usr/share/locale /dev/zero /dev/random /dev/urandom \
    /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu";

/// Not all of `/etc/ssl` or `/etc/pki`, which hold private keys too.
const FOR_THE_NETWORK: &str = "/etc/hosts /etc/host.conf /etc/resolv.conf /etc/nsswitch.conf /etc/gai.conf \
    /etc/services /etc/protocols /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs \
    /etc/pki/tls/openssl.cnf /etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies \
    /usr/share/ca-certificates /usr/local/share/ca-certificates";

const FOR_PROGRAMS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/libexec /usr/share /usr/local/bin /usr/local/libexec \
    /etc/gitconfig /etc/mime.types";

/// Returns the system paths that every worker with these grants may read.
pub fn system_paths(network: bool, programs: bool) -> Vec<&'static str> {
    let lists = [
        (true, LIBRARIES_AND_DATA),
        (network, FOR_THE_NETWORK),
        (programs, FOR_PROGRAMS),
    ];
    lists
        .into_iter()
        .filter(|(needed, _)| *needed)
        .flat_map(|(_, list)| list.split_whitespace())
        .collect()
}

pub fn restrict(confinement: &Confinement, library: &Path) -> Result<Vec<Gap>, RulesetError> {
    let withheld = AccessFs::MakeChar
        | AccessFs::MakeBlock
        | if confinement.programs {
            BitFlags::EMPTY
        } else {
            AccessFs::Execute.into()
        };
    let (read, write) = (
        AccessFs::from_read(LANDLOCK_ABI) & !withheld,
        AccessFs::from_all(LANDLOCK_ABI) & !withheld,
    );
    let granted = confinement
        .read
        .iter()
        .map(|path| (path, read))
        .chain(confinement.write.iter().map(|path| (path, write)));
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK_ABI))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules([library], AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(["/dev/null"], write))?
        .add_rules(
            granted
                .filter_map(|(path, access)| rule(path, access))
                .map(Ok::<_, RulesetError>),
        )?
        .restrict_self()?;
    Ok(match status.landlock {
        LandlockStatus::Available {
            effective_abi: abi, ..
        } => [(ABI::V3, Gap::Truncation), (ABI::V6, Gap::Signals)]
            .into_iter()
            .filter(|(since, _)| abi < *since)
            .map(|(_, gap)| gap)
            .collect(),
        _ => vec![Gap::Files, Gap::Signals],
    })
}

/// Builds the rule for a granted path, refusing symlinks. The host has already resolved the path,
/// so any symlink in it was put there after that check.
fn rule(path: &Path, access: BitFlags<AccessFs>) -> Option<PathBeneath<File>> {
    let file = File::from(
        openat2(
            CWD,
            path,
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )
        .ok()?,
    );
    let access = if file.metadata().ok()?.is_dir() {
        access
    } else {
        access & AccessFs::from_file(LANDLOCK_ABI)
    };
    Some(PathBeneath::new(file, access))
}
