//! The sandbox policy for a worker, and the parts of it that a system may be unable to enforce.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Everything that a worker is allowed to do. The paths are canonical.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    pub programs: bool,
    pub runs_untrusted_code: bool,
}

/// A restriction that this system cannot enforce. Each message completes the sentence "This system
/// cannot ...".
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
pub enum Gap {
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
    #[error("limit a plugin's memory")]
    Memory,
}

impl Gap {
    /// Whether this gap lets a plugin exceed its `read`, `write`, `network` or `programs` grant.
    pub fn breaks_grants(self) -> bool {
        matches!(self, Self::Files | Self::Truncation | Self::SystemCalls)
    }
}
