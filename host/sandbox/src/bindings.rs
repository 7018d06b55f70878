//! Notices when a granted path no longer leads to the file that the sandbox was bound to.
//!
//! Landlock grants an inode and not a name. So once a file is replaced by a rename, as editors save
//! it, only a new worker can use it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use zmcp_common::os::{self, Fingerprint};

use crate::Confinement;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    path: PathBuf,
    purpose: Purpose,
    /// `None` if the path leads nowhere.
    state: Option<State>,
}

/// Why a path is watched.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Read,
    Write,
    /// A folder whose entries decide the rules, because something in it is left out of a grant.
    Entries,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Identity(os::FileIdentity),
    Version(Fingerprint),
}

impl Binding {
    /// Call this before the sandbox's rules are made, so that no change falls between the two.
    pub fn of(path: PathBuf, purpose: Purpose) -> Self {
        Self {
            state: state(&path, purpose),
            path,
            purpose,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a new worker would get something at this path that this one lacks. Blocks.
    pub fn is_outdated(&mut self, confinement: &Confinement) -> bool {
        let now = state(&self.path, self.purpose);
        if now == self.state {
            return false;
        }
        // What is inside a granted folder can be replaced freely.
        let real = os::real_path(&self.path);
        let is_covered = real.parent().is_some_and(|folder| match self.purpose {
            Purpose::Read => confinement.may_read(folder),
            Purpose::Write => confinement.may_write(folder),
            Purpose::Entries => false,
        });
        if is_covered {
            self.state = now;
        }
        !is_covered
    }
}

fn state(path: &Path, purpose: Purpose) -> Option<State> {
    let metadata = path.metadata().ok()?;
    Some(match purpose {
        Purpose::Entries => State::Version(Fingerprint::of(&metadata)),
        Purpose::Read | Purpose::Write => State::Identity(os::FileIdentity::of(&metadata)),
    })
}
