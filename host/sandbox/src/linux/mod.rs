//! Confines a worker on Linux: Landlock for paths and signals, seccomp for the rest.

pub(super) mod descendants;
mod paths;
mod system_calls;

use std::{fs, io, os::unix::net::UnixDatagram, path::Path};

use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Confinement, Gap};

pub use paths::system_paths;

/// Binds only the calling thread and those that it starts, so call it before there are others.
/// Returns what this kernel cannot enforce.
pub fn confine(confinement: &Confinement, library: &Path) -> io::Result<Vec<Gap>> {
    thread::set_no_new_privs(true)?;
    // A plugin of a server that runs as root keeps only the power to use the paths it is granted.
    let kept = thread::capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    thread::set_capabilities(
        None,
        CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        },
    )?;
    let mut gaps = paths::restrict(confinement, library).map_err(io::Error::other)?;
    // An emulator or an outer sandbox may accept a rule and not apply it, so each is tried.
    if !gaps.contains(&Gap::Files) && can_list_ungranted_root(confinement) {
        gaps.extend([Gap::Files, Gap::Signals]);
    }
    if system_calls::restrict(confinement, &gaps).is_err() || can_open_ungranted_socket(confinement)
    {
        gaps.push(Gap::SystemCalls);
    }
    Ok(gaps)
}

fn can_list_ungranted_root(confinement: &Confinement) -> bool {
    let mut granted = confinement.read.iter().chain(&confinement.write);
    granted.all(|path| path != "/") && fs::read_dir("/").is_ok()
}

fn can_open_ungranted_socket(confinement: &Confinement) -> bool {
    !confinement.network && UnixDatagram::unbound().is_ok()
}
