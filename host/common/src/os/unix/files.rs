//! Opens files that others may swap at any moment.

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

/// Opens a regular file that is inside `folder`. It follows no link on the way down from there.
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

/// A file whose lock stands for the folder.
pub fn folder_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Differs once a file has been written or replaced, even by one of the same size and date.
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

    /// For one open file, whose losing its name does not count.
    pub fn is_written_since(&self, earlier: &Self) -> bool {
        (self.size, self.modified) != (earlier.size, earlier.modified)
    }
}

/// Many systems allow a process 1,024 open files unless it asks for more.
pub fn allow_open_files(wanted: u64) {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(wanted, |maximum| maximum.min(wanted));
    if limit.current.is_some_and(|current| current < wanted) {
        // Where it fails, connections past the old limit wait until others close.
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                ..limit
            },
        );
    }
}

/// Creates a folder, and those above it, that only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a log that only this user can read, where it is new.
pub fn append_privately(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    // A pipe that nobody reads would otherwise stop the server.
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// Fails where it is already known that `bytes` more could not be written.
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

/// Whether the file has another name too, which replacing it by a rename would leave behind.
pub fn has_hard_links(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}
