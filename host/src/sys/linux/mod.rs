//! Confines a worker on Linux: Landlock for paths and signals, seccomp for the rest.

pub(super) mod descendants;
mod paths;
mod system_calls;

use std::{io, path::Path};

pub use paths::system_paths;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Confinement, Gap};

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
    if system_calls::restrict(confinement, &gaps).is_err() {
        gaps.push(Gap::SystemCalls);
    }
    Ok(gaps)
}
