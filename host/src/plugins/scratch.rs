//! Temporary folders. One that a killed server leaves behind is removed by the next server.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::sys;

/// Dropping it blocks, and removes the folder.
pub struct Scratch {
    folder: TempDir,
    /// Locked for as long as the folder is in use.
    _in_use: File,
}

impl Scratch {
    /// In the system's temporary folder where the cache cannot be written, as in many containers.
    pub fn new(cache: &Path) -> io::Result<Self> {
        let root = root(cache);
        let not_being_swept = sys::create_private_dir(&root).and_then(|()| sys::folder_lock(&root));
        let _not_being_swept = not_being_swept.inspect(|root| _ = root.lock_shared());
        let folder =
            TempDir::with_prefix_in("", &root).or_else(|_| TempDir::with_prefix("zmcp-"))?;
        let in_use = sys::folder_lock(folder.path())?;
        let _ = in_use.lock_shared();
        Ok(Self {
            folder,
            _in_use: in_use,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Blocks.
pub fn sweep(cache: &Path) -> io::Result<()> {
    let root = root(cache);
    let abandoned: Vec<PathBuf> = {
        // A folder that has just been made is not locked yet.
        let none_being_made = sys::folder_lock(&root)?;
        none_being_made.lock()?;
        let folders = fs::read_dir(&root)?.flatten().map(|entry| entry.path());
        folders
            .filter(|folder| sys::folder_lock(folder).is_ok_and(|folder| folder.try_lock().is_ok()))
            .collect()
    };
    abandoned
        .iter()
        .for_each(|folder| _ = fs::remove_dir_all(folder));
    Ok(())
}

fn root(cache: &Path) -> PathBuf {
    cache.join("tmp")
}
