//! Confines a worker on Linux. Landlock covers paths and signals, and seccomp refuses whole system
//! calls. The calls that neither can judge go to the broker, which is a thread of the host.

mod broker;
pub(super) mod descendants;
mod filter;
mod keeper;
pub(super) mod monitor;
mod paths;
pub(super) mod procfs;
mod system_calls;
pub(super) mod system_paths;

use std::{fs, io, os::unix::net::UnixDatagram, path::Path};

use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Confinement, Gap, Network};

pub use broker::Broker;
pub use keeper::{start_from_keeper, start_keeper};
pub use system_paths::replaceable_system_files;

/// Applies the sandbox, and returns the restrictions that this kernel cannot enforce. It affects
/// only the calling thread and threads started from it, so call it before any others exist.
pub fn confine(confinement: &Confinement, library: Option<&Path>) -> io::Result<Vec<Gap>> {
    thread::set_no_new_privs(true)?;
    // If the server runs as root, keep only the capability needed to use the granted paths.
    keep_only(CapabilitySet::DAC_OVERRIDE)?;
    let mut gaps = paths::restrict(confinement, library).map_err(io::Error::other)?;
    // An emulator or an outer sandbox may accept a rule without applying it, so test both Landlock
    // and seccomp.
    if !gaps.contains(&Gap::Files) && can_list_ungranted_root(confinement) {
        gaps.extend([Gap::Files, Gap::Signals]);
    }
    let filter =
        |has_broker| system_calls::filter(confinement, has_broker, &gaps).map_err(io::Error::other);
    let has_broker = broker::connect(confinement, &filter(true)?)?;
    let is_filtered = has_broker || seccompiler::apply_filter(&filter(false)?).is_ok();
    if !is_filtered || can_open_ungranted_socket(confinement) {
        gaps.push(Gap::SystemCalls);
    } else if !has_broker || !broker::is_answering() {
        gaps.push(Gap::Broker);
    }
    Ok(gaps)
}

/// Drops all of the calling thread's other capabilities.
fn keep_only(capabilities: CapabilitySet) -> io::Result<()> {
    let kept = thread::capabilities(None)?.permitted & capabilities;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    Ok(thread::set_capabilities(None, sets)?)
}

fn can_list_ungranted_root(confinement: &Confinement) -> bool {
    let mut granted = confinement.read.iter().chain(&confinement.write);
    granted.all(|path| path != "/") && fs::read_dir("/").is_ok()
}

fn can_open_ungranted_socket(confinement: &Confinement) -> bool {
    confinement.network != Network::Any && UnixDatagram::pair().is_ok()
}
