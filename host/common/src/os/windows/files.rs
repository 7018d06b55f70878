//! File operations on Windows, for files that other processes may replace at any moment.

use std::{
    fs::{self, File, Metadata},
    io,
    os::windows::fs::MetadataExt,
    path::Path,
};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

/// Opens a regular file inside `folder`. The file must not be a symlink.
pub fn open_inside(folder: &Path, relative: &Path) -> io::Result<File> {
    let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    if !folder.symlink_metadata(relative)?.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(folder.open(relative)?.into_std())
}

/// Opens the file to lock in order to lock the folder. Windows cannot lock a folder itself.
pub fn folder_lock(folder: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(folder.join(".lock"))
}

/// Metadata that changes when a file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub size: u64,
    modified: u64,
    created: u64,
}

impl Fingerprint {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: metadata.last_write_time(),
            created: metadata.creation_time(),
        }
    }

    pub fn is_written_since(&self, earlier: &Self) -> bool {
        (self.size, self.modified) != (earlier.size, earlier.modified)
    }
}

/// Windows has no limit on open files to raise.
pub fn allow_open_files(_wanted: u64) {}

/// The folder inherits the access rules of the user's profile.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// The file inherits the access rules of its folder.
pub fn append_privately(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// On Windows, a full disk is detected only when a write fails.
pub fn reserve(_file: &File, _bytes: u64) -> io::Result<()> {
    Ok(())
}

/// Windows has no such mount option.
pub fn is_mounted_noexec(_folder: &Path) -> bool {
    false
}

/// A new file inherits the access rules of its folder.
pub fn copy_owner(_model: &Metadata, _path: &Path) -> io::Result<()> {
    Ok(())
}

/// The standard library does not expose the link count on Windows.
pub fn has_hard_links(_metadata: &Metadata) -> bool {
    false
}

/// Always false: a user's application data inherits an access list that keeps other users out.
pub fn is_open_to_others(_metadata: &Metadata) -> bool {
    false
}

/// Tells one file from another. Writing to a file does not change its identity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileIdentity {
    created: Option<std::time::SystemTime>,
}

impl FileIdentity {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            created: metadata.created().ok(),
        }
    }
}

/// Does nothing: a file has the access rules of its folder.
pub fn make_private(_: &File) -> io::Result<()> {
    Ok(())
}
