//! One caller's folder. cap-std keeps every path inside it, whatever links there are.
//!
//! Users' files depend on the layout: with no identity the folder is the root itself, and with one
//! it is `.zmcp-callers/HASH`.

use std::{
    fmt,
    io::{ErrorKind, Write},
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use cap_std::fs::{Dir, File, OpenOptions};
use sha2::{Digest, Sha256};
use zmcp_plugin_api::{Caller, json};

/// A name that starts like this is the store's own.
const RESERVED: &str = ".zmcp-";
const CALLERS: &str = ".zmcp-callers";
const LOCK: &str = ".zmcp-lock";
const UNFINISHED: &str = ".zmcp-unfinished";
const MAX_PATH: usize = 1024;
/// Empty files cost no quota, and each write counts them all.
const MAX_ENTRIES: usize = 10_000;

pub struct Store {
    folder: Dir,
    quota: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    path: PathBuf,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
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
            let own = Path::new(CALLERS).join(hash);
            if !folder.is_dir(&own) {
                folder.create_dir_all(&own)?;
                sync_folders(&folder, &own)?;
            }
            folder = folder.open_dir(own)?;
        }
        Ok(Self { folder, quota })
    }

    /// A reader sees the old file or the new one, and a crash leaves one of them whole.
    pub fn write(&self, path: &str, content: &[u8], overwrite: bool) -> Result<()> {
        ensure!(
            !path.ends_with('/') && !path.contains(char::is_control),
            "that is not a file's name"
        );
        let (path, _lock) = (self.check(path)?, self.lock()?);
        let existing = self.folder.symlink_metadata(&path).ok();
        if let Some(existing) = &existing {
            ensure!(existing.is_file(), "it is a folder or a link");
            ensure!(
                overwrite,
                "it exists; to replace it, give `overwrite: true`"
            );
        }
        self.check_room(
            content.len() as u64,
            existing.as_ref().map(|existing| existing.len()),
        )?;
        let unfinished = path.with_file_name(UNFINISHED);
        self.folder.create_dir_all(path.parent().unwrap_or(&path))?;
        let replace = || {
            let _ = self.folder.remove_file(&unfinished);
            let mut file = self
                .folder
                .open_with(&unfinished, OpenOptions::new().write(true).create_new(true))?;
            existing.map_or(Ok(()), |existing| {
                file.set_permissions(existing.permissions())
            })?;
            file.write_all(content)?;
            file.sync_all()?;
            self.folder.rename(&unfinished, &self.folder, &path)
        };
        replace().inspect_err(|_| _ = self.folder.remove_file(&unfinished))?;
        sync_folders(&self.folder, &path)
    }

    pub fn file(&self, path: &str) -> Result<File> {
        let path = self.check(path)?;
        // Opening a named pipe would wait for a writer.
        ensure!(
            self.folder.metadata(&path)?.is_file(),
            "it is not a file; use file_list for a folder"
        );
        Ok(self.folder.open(path)?)
    }

    /// In the order of their paths. Links are left out.
    pub fn list(&self, path: &str) -> Result<Vec<Entry>> {
        let top = self.check(path)?;
        let (mut folders, mut entries) = (vec![top.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            let before = (folders.len(), entries.len());
            // A volume's `lost+found`, or a folder that has just been removed, must not fail the rest.
            let children = match self.folder.read_dir(&folder) {
                Err(error) if folder != top && error.kind() == ErrorKind::NotFound => continue,
                Err(error) if folder != top && error.kind() == ErrorKind::PermissionDenied => {
                    entries.push(Entry {
                        path: folder,
                        kind: Kind::UnreadableFolder,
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
                    entries.push(Entry {
                        path,
                        kind: Kind::File {
                            size: metadata.len(),
                        },
                    });
                }
            }
            if before == (folders.len(), entries.len()) && folder != Path::new(".") {
                entries.push(Entry {
                    path: folder,
                    kind: Kind::EmptyFolder,
                });
            }
        }
        entries.sort();
        Ok(entries)
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        let (path, _lock) = (self.check(path)?, self.lock()?);
        ensure!(path != Path::new("."), "name a file");
        if self.folder.symlink_metadata(&path)?.is_dir() {
            let _ = self.folder.remove_file(path.join(UNFINISHED));
            self.folder.remove_dir(&path)?;
        } else {
            self.folder.remove_file(&path)?;
        }
        sync_folders(&self.folder, &path)
    }

    /// The path starts with `.`, so that it has a parent.
    fn check(&self, given: &str) -> Result<PathBuf> {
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
        // Also as it really is, since a link or another spelling may lead there.
        let real = path
            .ancestors()
            .find_map(|start| match self.folder.canonicalize(start) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                real => Some(real),
            });
        ensure!(
            !is_reserved(&path) && !is_reserved(&real.transpose()?.unwrap_or_default()),
            "names that start with `{RESERVED}` are the store's own"
        );
        Ok(path)
    }

    /// It is counted afresh, since other processes and the user change the folder too.
    fn check_room(&self, size: u64, replaced: Option<u64>) -> Result<()> {
        if replaced.is_some_and(|replaced| size <= replaced) {
            return Ok(());
        }
        let entries = self.list("")?;
        let size_of = |entry: &Entry| match entry.kind {
            Kind::File { size } => size,
            Kind::EmptyFolder | Kind::UnreadableFolder => 0,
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

    /// Against other threads and other processes, until it is dropped.
    fn lock(&self) -> Result<std::fs::File> {
        let file = self
            .folder
            .open_with(LOCK, OpenOptions::new().write(true).create(true))?
            .into_std();
        file.lock()?;
        Ok(file)
    }
}

/// A new name is durable only once each folder above it is. Windows cannot sync one.
fn sync_folders(root: &Dir, path: &Path) -> Result<()> {
    for folder in path.ancestors().skip(1).filter(|_| cfg!(unix)) {
        root.open(Path::new(".").join(folder))?.sync_all()?;
    }
    Ok(())
}

fn is_reserved(path: &Path) -> bool {
    path.iter()
        .any(|name| name.to_string_lossy().to_lowercase().starts_with(RESERVED))
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<_> = self
            .path
            .iter()
            .skip(1)
            .map(|part| part.to_string_lossy().replace(char::is_control, "\u{fffd}"))
            .collect();
        let path = parts.join("/");
        match self.kind {
            Kind::File { size } => write!(f, "{path} ({size} bytes)"),
            Kind::EmptyFolder => write!(f, "{path}/ (an empty folder)"),
            Kind::UnreadableFolder => write!(f, "{path}/ (a folder that cannot be read)"),
        }
    }
}
