//! Temporary folders. One that a killed server leaves behind is removed by the next server.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Once,
};

use tempfile::TempDir;
use zmcp_common::{os, text::Printable};

/// A temporary folder. Dropping it removes the folder, which blocks.
pub struct Scratch {
    folder: PathBuf,
    /// Locked for as long as the folder is in use.
    in_use: Option<File>,
}

impl Scratch {
    /// Creates a folder in the cache. Falls back to the system's temporary folder if the cache is
    /// not writable, as in many containers.
    pub fn new(cache: &Path) -> io::Result<Self> {
        let root = root(cache);
        let not_being_swept = os::create_private_dir(&root).and_then(|()| os::folder_lock(&root));
        let _not_being_swept = not_being_swept.inspect(|root| _ = root.lock_shared());
        let folder =
            TempDir::with_prefix_in("", &root).or_else(|_| TempDir::with_prefix("zmcp-"))?;
        Self::hold(folder)
    }

    /// Creates a folder from which a library can be loaded, so not on a `noexec` mount.
    pub fn for_library(cache: &Path) -> io::Result<Self> {
        static WARNING: Once = Once::new();
        const FIX: &str = "set XDG_CACHE_HOME to a folder that allows programs";
        let scratch = if os::is_mounted_noexec(cache) {
            WARNING.call_once(|| {
                tracing::warn!(
                    "the cache {} is mounted noexec, so each start copies and loads every plugin anew; {FIX}",
                    Printable(&cache.to_string_lossy())
                )
            });
            Self::hold(TempDir::with_prefix("zmcp-")?)?
        } else {
            Self::new(cache)?
        };
        if os::is_mounted_noexec(scratch.path()) {
            return Err(io::Error::other(format!(
                "the cache {} cannot be used, and the temporary folder is mounted noexec; {FIX}",
                cache.display()
            )));
        }
        Ok(scratch)
    }

    fn hold(folder: TempDir) -> io::Result<Self> {
        let in_use = os::folder_lock(folder.path())?;
        let _ = in_use.lock_shared();
        Ok(Self {
            folder: folder.keep(),
            in_use: Some(in_use),
        })
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // On Windows the lock is a file in the folder, which cannot be removed while it is open.
        self.in_use.take_if(|_| cfg!(windows));
        if let Err(error) = zmcp_sandbox::remove_folder(&self.folder)
            && self.folder.exists()
        {
            let folder = self.folder.to_string_lossy();
            tracing::warn!("cannot remove {}: {error}", Printable(&folder));
        }
    }
}

/// A worker's private folder, which holds its `HOME` and its `TMPDIR`.
pub struct WorkerFolder(Scratch);

impl WorkerFolder {
    pub const HOME: &str = "home";

    pub fn new(cache: &Path) -> io::Result<Self> {
        let folder = Self(Scratch::new(cache)?);
        os::create_private_dir(&folder.home())?;
        os::create_private_dir(&folder.temporary())?;
        Ok(folder)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn home(&self) -> PathBuf {
        self.root().join(Self::HOME)
    }

    pub fn temporary(&self) -> PathBuf {
        self.root().join("tmp")
    }
}

/// Removes the temporary folders that no running server has locked. Blocks.
pub fn sweep(cache: &Path) -> io::Result<()> {
    let root = root(cache);
    let abandoned: Vec<PathBuf> = {
        // Lock the root first, because a folder that was just created is not locked yet.
        let none_being_made = os::folder_lock(&root)?;
        none_being_made.lock()?;
        let folders = fs::read_dir(&root)?.flatten().map(|entry| entry.path());
        folders
            .filter(|folder| os::folder_lock(folder).is_ok_and(|folder| folder.try_lock().is_ok()))
            .collect()
    };
    abandoned
        .iter()
        .for_each(|folder| _ = zmcp_sandbox::remove_folder(folder));
    Ok(())
}

fn root(cache: &Path) -> PathBuf {
    cache.join("tmp")
}
