//! Paths, on any system.

use std::path::{Path, PathBuf};

/// The most links that are followed in a row, since they may form a loop.
pub const MAX_LINKS: usize = 16;

/// Where a path leads once its links are followed. Its end need not exist.
pub fn real_path(path: &Path) -> PathBuf {
    let existing = path
        .ancestors()
        .find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
    existing.map_or_else(
        || path.to_owned(),
        |(start, rest)| start.iter().chain(rest).collect(),
    )
}

impl super::Fingerprint {
    /// That of the file which a path leads to, where there is one.
    pub fn at(path: &Path) -> Option<Self> {
        Some(Self::of(&path.metadata().ok()?))
    }
}
