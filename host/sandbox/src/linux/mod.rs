//! Confines a worker on Linux: Landlock for paths and signals, seccomp for the rest.

pub(super) mod descendants;
mod paths;
mod system_calls;

use std::{fs, io, os::unix::net::UnixDatagram, path::Path};

use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Confinement, Gap};

pub use paths::system_paths;

/// Applies the sandbox, and returns the restrictions that this kernel cannot enforce. It affects
/// only the calling thread and threads started from it, so call it before any others exist.
pub fn confine(confinement: &Confinement, library: &Path) -> io::Result<Vec<Gap>> {
    thread::set_no_new_privs(true)?;
    // If the server runs as root, keep only the capability needed to use the granted paths.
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
    // An emulator or an outer sandbox may accept a rule without applying it, so test both Landlock
    // and seccomp.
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
