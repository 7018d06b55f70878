//! The limits on all the processes of one call of untrusted code, which its keeper enforces.

use std::{path::PathBuf, process::ExitStatus, time::Duration};

use serde::{Deserialize, Serialize};

pub const MAX_PROCESSES: usize = 256;
pub const MAX_FILES: u64 = 100_000;
pub const MAX_FOLDER_DEPTH: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallLimits {
    pub memory: usize,
    /// How many bytes the processes may write to files.
    pub disk: u64,
    pub time: Option<Duration>,
    /// The call's private folder.
    pub folder: Option<PathBuf>,
}

/// The limit for which a keeper has ended a call's programs. Each value is the keeper's exit status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exceeded {
    Processes = 113,
    Memory,
    Disk,
    Files,
    Time,
}

impl Exceeded {
    pub fn from_status(status: ExitStatus) -> Option<Self> {
        [
            Self::Processes,
            Self::Memory,
            Self::Disk,
            Self::Files,
            Self::Time,
        ]
        .into_iter()
        .find(|limit| status.code() == Some(*limit as i32))
    }
}
