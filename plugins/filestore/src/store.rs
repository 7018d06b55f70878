//! Manages one caller's folder. cap-std keeps every path inside that folder, even through symlinks.
//!
//! Do not change the layout, because users' existing files depend on it. A caller with no identity
//! uses the root itself, and an authenticated caller uses `.zmcp-callers/HASH`.

use std::{
    fmt,
    io::{ErrorKind, Write},
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use cap_std::fs::{Dir, File, OpenOptions};
use sha2::{Digest, Sha256};
use zmcp_plugin_api::{Caller, json};

/// Names with this prefix are reserved for the store's internal files.
const RESERVED_PREFIX: &str = ".zmcp-";
const CALLERS_FOLDER: &str = ".zmcp-callers";
const LOCK_FILE: &str = ".zmcp-lock";
const TEMP_FILE: &str = ".zmcp-unfinished";
const MAX_PATH: usize = 1024;
/// Limits the number of files. Empty files use no quota, but each write has to scan them all.
const MAX_ENTRIES: usize = 10_000;

pub struct Store {
    folder: Dir,
    quota: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedPath {
    path: PathBuf,
    kind: PathKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PathKind {
    File { size: u64 },
    EmptyFolder,
    UnreadableFolder,
}

impl Store {
    pub fn open(root: &Path, caller: Option<&Caller>, quota: u64) -> Result<Self> {
        let mut folder = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        if let Some(Caller { id, tenant, .. }) = caller {
            let hash: String = Sha256::digest(json!([tenant, id]).to_string())
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            let caller_folder = Path::new(CALLERS_FOLDER).join(hash);
            if !folder.is_dir(&caller_folder) {
                folder.create_dir_all(&caller_folder)?;
                sync_folders(&folder, &caller_folder)?;
            }
            folder = folder.open_dir(caller_folder)?;
        }
        Ok(Self { folder, quota })
    }

    /// Writes a file atomically. A reader sees either the old contents or the new, and so does
    /// anyone who reads the file after a crash.
    pub fn write(&self, path: &str, content: &[u8], overwrite: bool) -> Result<()> {
        ensure!(
            !path.ends_with('/') && !path.contains(char::is_control),
            "that is not a file's name"
        );
        let (path, _lock) = (self.validate_path(path)?, self.lock()?);
        let existing = self.folder.symlink_metadata(&path).ok();
        if let Some(existing) = &existing {
            ensure!(existing.is_file(), "it is a folder or a link");
            ensure!(
                overwrite,
                "it exists; to replace it, give `overwrite: true`"
            );
        }
        self.check_quota(
            content.len() as u64,
            existing.as_ref().map(|existing| existing.len()),
        )?;
        let temp_path = path.with_file_name(TEMP_FILE);
        self.folder.create_dir_all(path.parent().unwrap_or(&path))?;
        let replace = || {
            let _ = self.folder.remove_file(&temp_path);
            let mut file = self
                .folder
                .open_with(&temp_path, OpenOptions::new().write(true).create_new(true))?;
            existing.map_or(Ok(()), |existing| {
                file.set_permissions(existing.permissions())
            })?;
            file.write_all(content)?;
            file.sync_all()?;
            self.folder.rename(&temp_path, &self.folder, &path)
        };
        replace().inspect_err(|_| _ = self.folder.remove_file(&temp_path))?;
        sync_folders(&self.folder, &path)
    }

    pub fn open_file(&self, path: &str) -> Result<File> {
        let path = self.validate_path(path)?;
        // Opening a named pipe would wait for a writer.
        ensure!(
            self.folder.metadata(&path)?.is_file(),
            "it is not a file; use file_list for a folder"
        );
        Ok(self.folder.open(path)?)
    }

    /// Lists the files under `path` recursively, with any empty or unreadable folders, sorted by
    /// path. Symlinks are omitted.
    pub fn list(&self, path: &str) -> Result<Vec<ListedPath>> {
        let top = self.validate_path(path)?;
        let (mut folders, mut entries) = (vec![top.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            let before = (folders.len(), entries.len());
            // An unreadable folder such as a volume's `lost+found`, or a folder that has just been
            // removed, must not fail the whole listing.
            let children = match self.folder.read_dir(&folder) {
                Err(error) if folder != top && error.kind() == ErrorKind::NotFound => continue,
                Err(error) if folder != top && error.kind() == ErrorKind::PermissionDenied => {
                    entries.push(ListedPath {
                        path: folder,
                        kind: PathKind::UnreadableFolder,
                    });
                    continue;
                }
                children => children?,
            };
            for entry in children {
                let entry = entry?;
                let (path, Ok(metadata)) = (folder.join(entry.file_name()), entry.metadata())
                else {
                    continue;
                };
                if is_reserved(entry.file_name().as_ref()) {
                    continue;
                } else if metadata.is_dir() {
                    folders.push(path);
                } else if metadata.is_file() {
                    entries.push(ListedPath {
                        path,
                        kind: PathKind::File {
                            size: metadata.len(),
                        },
                    });
                }
            }
            if before == (folders.len(), entries.len()) && folder != Path::new(".") {
                entries.push(ListedPath {
                    path: folder,
                    kind: PathKind::EmptyFolder,
                });
            }
        }
        entries.sort();
        Ok(entries)
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        let (path, _lock) = (self.validate_path(path)?, self.lock()?);
        ensure!(path != Path::new("."), "name a file");
        if self.folder.symlink_metadata(&path)?.is_dir() {
            let _ = self.folder.remove_file(path.join(TEMP_FILE));
            self.folder.remove_dir(&path)?;
        } else {
            self.folder.remove_file(&path)?;
        }
        sync_folders(&self.folder, &path)
    }

    /// Checks that a path is relative, has no `..` and uses no reserved name. The returned path
    /// starts with `.`, so that a top-level file has a parent too.
    fn validate_path(&self, given: &str) -> Result<PathBuf> {
        ensure!(given.len() <= MAX_PATH, "a path may have {MAX_PATH} bytes");
        let path: PathBuf = Path::new(".")
            .join(if given == "/" { "" } else { given })
            .components()
            .collect();
        ensure!(
            path.components()
                .all(|part| matches!(part, Component::CurDir | Component::Normal(_))),
            "a path must be relative to the store, and have no `..`"
        );
        // Check the canonical path too, because a symlink or another spelling of a name may resolve
        // to a reserved name.
        let canonical = path
            .ancestors()
            .find_map(|start| match self.folder.canonicalize(start) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                result => Some(result),
            });
        ensure!(
            !is_reserved(&path) && !is_reserved(&canonical.transpose()?.unwrap_or_default()),
            "names that start with `{RESERVED_PREFIX}` are the store's own"
        );
        Ok(path)
    }

    /// Checks that a file of `size` bytes fits within the quota and the limit on the number of
    /// files. `replaced` is the size of the file that it overwrites, if any. Usage is recomputed
    /// each time, because other processes and the user also change the folder.
    fn check_quota(&self, size: u64, replaced: Option<u64>) -> Result<()> {
        if replaced.is_some_and(|replaced| size <= replaced) {
            return Ok(());
        }
        let entries = self.list("")?;
        let size_of = |entry: &ListedPath| match entry.kind {
            PathKind::File { size } => size,
            PathKind::EmptyFolder | PathKind::UnreadableFolder => 0,
        };
        let (used, quota) = (entries.iter().map(size_of).sum::<u64>(), self.quota);
        if used.saturating_sub(replaced.unwrap_or(0)) + size > quota {
            bail!(
                "it takes {size} bytes, and {used} of the quota of {quota} bytes are in use; delete something, or raise `quota` in the plugin's settings"
            );
        }
        ensure!(
            replaced.is_some() || entries.len() < MAX_ENTRIES,
            "the store is at its limit of {MAX_ENTRIES} files; delete some"
        );
        Ok(())
    }

    /// Locks the store against other threads and processes, until the returned file is dropped.
    fn lock(&self) -> Result<std::fs::File> {
        let file = self
            .folder
            .open_with(LOCK_FILE, OpenOptions::new().write(true).create(true))?
            .into_std();
        file.lock()?;
        Ok(file)
    }
}

/// Syncs every folder above `path`, because a new name is durable only once they all are. This does
/// nothing on Windows, which cannot sync a folder.
fn sync_folders(root: &Dir, path: &Path) -> Result<()> {
    for folder in path.ancestors().skip(1).filter(|_| cfg!(unix)) {
        root.open(Path::new(".").join(folder))?.sync_all()?;
    }
    Ok(())
}

fn is_reserved(path: &Path) -> bool {
    path.iter().any(|name| {
        name.to_string_lossy()
            .to_lowercase()
            .starts_with(RESERVED_PREFIX)
    })
}

impl fmt::Display for ListedPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<_> = self
            .path
            .iter()
            .skip(1)
            .map(|part| part.to_string_lossy().replace(char::is_control, "\u{fffd}"))
            .collect();
        let path = parts.join("/");
        match self.kind {
            PathKind::File { size } => write!(f, "{path} ({size} bytes)"),
            PathKind::EmptyFolder => write!(f, "{path}/ (an empty folder)"),
            PathKind::UnreadableFolder => write!(f, "{path}/ (a folder that cannot be read)"),
        }
    }
}
