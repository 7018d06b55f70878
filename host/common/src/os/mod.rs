//! Files and standard streams, with one interface on every operating system.

#[cfg(unix)]
mod unix {
    pub mod files;
    pub mod hang_up;
    pub mod streams;
}
#[cfg(windows)]
mod windows {
    pub mod files;
    pub mod streams;
}

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

#[cfg(unix)]
pub use unix::{files::*, hang_up::*, streams::*};
#[cfg(windows)]
pub use windows::{files::*, streams::*};
pub use zmcp_plugin_api::files::canonical;

/// The most symlinks to follow in a row, since they may form a loop.
pub const MAX_LINKS: usize = 16;

/// Resolves the symlinks in a path. Unlike with [`canonical`], its last components need not exist.
pub fn real_path(path: &Path) -> PathBuf {
    let existing = path
        .ancestors()
        .find_map(|start| Some((canonical(start).ok()?, path.strip_prefix(start).ok()?)));
    existing.map_or_else(
        || path.to_owned(),
        |(start, rest)| start.iter().chain(rest).collect(),
    )
}

/// Creates or replaces a file that only this user may read, and its folder if that is missing. A reader
/// sees either the old contents or the new.
pub fn write_privately(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_private_dir(folder)?;
    let mut next = NamedTempFile::new_in(folder)?;
    next.write_all(contents)?;
    next.persist(path)?;
    Ok(())
}

impl Fingerprint {
    /// Returns the fingerprint of the file at `path`, following symlinks, or `None` if there is no
    /// file.
    pub fn at(path: &Path) -> Option<Self> {
        Some(Self::of(&path.metadata().ok()?))
    }
}

/// Runs blocking work on another thread, so that the runtime's thread can serve other requests.
/// The work starts at once, and runs to its end even if the future is dropped.
pub fn blocking<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    work: W,
) -> impl Future<Output = T> + use<T, W> {
    let running = tokio::task::spawn_blocking(work);
    async move {
        match running.await.map_err(|error| error.try_into_panic()) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
