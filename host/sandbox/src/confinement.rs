//! The sandbox policy for a worker, and the parts of it that a system may be unable to enforce.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// Everything that a worker is allowed to do. The paths are canonical.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Paths that are left out of every grant in `read`.
    pub unreadable: Vec<PathBuf>,
    /// Paths that are left out of every grant in `write`.
    pub unwritable: Vec<PathBuf>,
    /// The worker's private folder, which is also in `write`. Only there can it have Unix sockets.
    pub own_folder: Option<PathBuf>,
    pub network: Network,
    pub programs: bool,
    /// With `programs`: the worker may turn into another program, such as an interpreter, but neither
    /// may start a second process.
    pub is_single_process: bool,
    pub runs_untrusted_code: bool,
    /// Whether the broker looks at each use of a path, in order to report what Landlock refuses.
    pub reports_denials: bool,
    /// Where the worker finds its proxy, if this system has one. `Broker::attach` sets it.
    pub proxy: Option<SocketAddr>,
    /// The descriptor on which the worker reaches its broker. `Broker::attach` sets it.
    pub broker_channel: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Network {
    #[default]
    None,
    /// TCP connections to [`Confinement::proxy`] only.
    Proxy,
    Any,
}

impl Confinement {
    /// Whether the sandbox lets the worker read this canonical path.
    pub fn may_read(&self, path: &Path) -> bool {
        self.may_write(path) || is_within(path, &self.read) && !is_within(path, &self.unreadable)
    }

    /// Whether the sandbox lets the worker change this canonical path, or a folder's entries.
    pub fn may_write(&self, path: &Path) -> bool {
        let overlaps =
            |left_out: &PathBuf| path.starts_with(left_out) || left_out.starts_with(path);
        is_within(path, &self.write) && !self.unwritable.iter().any(overlaps)
    }

    /// The folder that stands in for `/dev/shm`, which all users' programs share.
    pub fn shared_memory_folder(&self) -> Option<PathBuf> {
        let own_folder = self.own_folder.as_ref().filter(|_| self.programs)?;
        Some(own_folder.join("shm"))
    }
}

fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// A restriction that this system cannot enforce. Each message completes the sentence "This system
/// cannot ...".
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
pub enum Gap {
    #[error(
        "confine plugins: zmcp has no file or network sandbox on Windows, so a plugin can use all your files, the network and any program"
    )]
    Sandbox,
    #[error("keep plugins to their paths, which takes Linux with Landlock")]
    Files,
    #[error("keep plugins from truncating files, which takes Linux 6.2")]
    Truncation,
    #[error("keep a plugin that runs programs from signalling the server, which takes Linux 6.12")]
    Signals,
    #[error(
        "keep plugins from the network, from running programs or from signalling the server, which takes Linux with seccomp"
    )]
    SystemCalls,
    #[error(
        "check a plugin's system calls one by one, which takes seccomp's user notification and the right to read a child's memory. So it is stricter: a plugin cannot reach a list of hosts, set the mode or times of its own files, or use `/proc/self`, `/dev/shm` or Unix sockets"
    )]
    Broker,
    #[error("limit a plugin's memory")]
    Memory,
    #[error(
        "limit how many processes untrusted code starts and how much they write in all, or end a program that has left its process group"
    )]
    Descendants,
}

impl Gap {
    /// Whether this gap lets a plugin exceed its `read`, `write`, `network` or `programs` grant.
    pub fn breaks_grants(self) -> bool {
        matches!(
            self,
            Self::Sandbox | Self::Files | Self::Truncation | Self::SystemCalls
        )
    }
}
