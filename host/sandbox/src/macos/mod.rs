//! Confines a worker on macOS. Its keeper starts it through `sandbox-exec`, so the worker itself only
//! tests that its sandbox is in force.

mod broker;
mod keeper;
pub(super) mod system_paths;

use std::{fs, io, net::UdpSocket, path::Path};

pub use broker::Broker;
pub use keeper::{start_from_keeper, start_keeper};
pub use system_paths::replaceable_system_files;

use crate::{Confinement, Gap, Network};

/// Fails unless the sandbox refuses a folder and a socket that are not granted. Returns the restrictions
/// that macOS cannot enforce.
pub fn confine(confinement: &Confinement, _library: Option<&Path>) -> io::Result<Vec<Gap>> {
    let folder = Path::new("/private");
    let lists_folder = !confinement.may_read(folder) && fs::read_dir(folder).is_ok();
    let binds_socket =
        confinement.network != Network::Any && UdpSocket::bind("127.0.0.1:0").is_ok();
    if lists_folder || binds_socket {
        return Err(keeper::cannot_start("it has no effect"));
    }
    Ok(vec![Gap::Descendants])
}
