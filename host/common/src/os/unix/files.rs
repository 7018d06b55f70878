//! File operations on Unix, for files that other processes may replace at any moment.

use std::{
    fs::{DirBuilder, File, Metadata},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Component, Path},
};

use rustix::{
    fs::{Mode, OFlags, openat},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use serde::{Deserialize, Serialize};

/// Opens a regular file inside `folder`, without following any symlink in `relative`.
pub fn open_inside(folder: &Path, relative: &Path) -> io::Result<File> {
    // Opening a named pipe would otherwise wait for a writer.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let mut file = File::open(folder)?;
    for step in relative.components() {
        let Component::Normal(name) = step else {
            return Err(io::ErrorKind::NotFound.into());
        };
        file = openat(&file, name, flags, Mode::empty())?.into();
    }
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::ErrorKind::NotFound.into())
    }
}

/// Opens the file to lock in order to lock the folder. On Unix that is the folder itself.
pub fn folder_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Metadata that changes when a file is written or replaced, even by one with the same size and
/// modification time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub size: u64,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Fingerprint {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Compares two fingerprints of the same open file. Renaming or unlinking it does not count as
    /// a write.
    pub fn is_written_since(&self, earlier: &Self) -> bool {
        (self.size, self.modified) != (earlier.size, earlier.modified)
    }
}

/// Raises the soft limit on open files, which is only 1,024 on many systems.
pub fn allow_open_files(wanted: u64) {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(wanted, |maximum| maximum.min(wanted));
    if limit.current.is_some_and(|current| current < wanted) {
        // If this fails, connections over the old limit wait until others close.
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                ..limit
            },
        );
    }
}

/// Creates a folder and its missing parents, accessible only to this user.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a log for appending. A newly created log is readable only by this user.
pub fn append_privately(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    // Without `O_NONBLOCK`, a named pipe that nobody reads would block the server.
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// Takes all access to an ordinary file away from other users.
pub fn make_private(file: &File) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let metadata = file.metadata()?;
    match metadata.is_file() && is_open_to_others(&metadata) {
        true => file.set_permissions(std::fs::Permissions::from_mode(0o600)),
        false => Ok(()),
    }
}

/// Preallocates space. Fails if it is already known that `bytes` more could not be written.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    rustix::io::write(file, &[])?;
    #[cfg(target_os = "linux")]
    if let Err(
        full @ (rustix::io::Errno::NOSPC | rustix::io::Errno::DQUOT | rustix::io::Errno::FBIG),
    ) = rustix::fs::fallocate(
        file,
        rustix::fs::FallocateFlags::KEEP_SIZE,
        file.metadata()?.len(),
        bytes,
    ) {
        return Err(full.into());
    }
    Ok(())
}

/// Whether the system refuses to load a library from this folder, which need not exist yet.
pub fn is_mounted_noexec(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    let noexec = rustix::fs::StatVfsMountFlags::NOEXEC;
    // `statvfs` has no such flag elsewhere.
    #[cfg(not(target_os = "linux"))]
    let noexec = rustix::fs::StatVfsMountFlags::empty();
    let mut mounts = folder
        .ancestors()
        .filter_map(|step| rustix::fs::statvfs(step).ok());
    mounts
        .next()
        .is_some_and(|mount| mount.f_flag.intersects(noexec))
}

/// Gives a new file the owner and the group of the file or folder that `model` describes.
pub fn copy_owner(model: &Metadata, path: &Path) -> io::Result<()> {
    std::os::unix::fs::chown(path, Some(model.uid()), Some(model.gid()))
}

/// Whether the file has other hard links, which would keep the old contents if it were replaced by
/// a rename.
pub fn has_hard_links(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

/// Whether the mode gives any access to users other than the owner.
pub fn is_open_to_others(metadata: &Metadata) -> bool {
    metadata.mode() & 0o077 != 0
}

/// Tells one file from another. Writing to a file does not change its identity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }
}
