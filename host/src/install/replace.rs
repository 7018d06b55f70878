//! Replaces a file that another program also writes, preserving its owner, mode and links.

use std::{
    fs::{self, File, Metadata},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;
use zmcp_common::os;

pub enum SaveOutcome {
    Unchanged,
    Created,
    Updated { backup: Option<PathBuf> },
}

/// Whether the old contents are kept in a file beside the new ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Backup {
    Numbered,
    None,
}

pub fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

/// Writes `contents` to the file. Returns `None` and changes nothing if the file no longer holds
/// `expected`.
pub fn replace(
    path: &Path,
    expected: Option<&[u8]>,
    contents: &[u8],
    backup: Backup,
) -> io::Result<Option<SaveOutcome>> {
    if expected == Some(contents) {
        return Ok(Some(SaveOutcome::Unchanged));
    }
    let path = destination(path);
    match expected {
        None => create(&path, contents),
        Some(expected) => update(&path, expected, contents, backup),
    }
}

/// Resolves symlinks, even if the last one points to a file that does not exist yet.
fn destination(path: &Path) -> PathBuf {
    let mut path = os::real_path(path);
    for _ in 0..os::MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = os::real_path(&path.with_file_name("").join(target));
    }
    path
}

/// Creates the file and any missing folders. They get the owner of the nearest existing folder,
/// even under `sudo`.
fn create(path: &Path, contents: &[u8]) -> io::Result<Option<SaveOutcome>> {
    let folder = path.parent().unwrap_or(path);
    let missing: Vec<&Path> = folder
        .ancestors()
        .take_while(|step| !step.exists())
        .collect();
    let owner = missing
        .last()
        .and_then(|top| top.parent())
        .unwrap_or(folder)
        .metadata()?;
    fs::create_dir_all(folder)?;
    let file = staged(path, contents)?;
    for new in missing.into_iter().chain([file.path()]) {
        // Only root can change a file's owner. For anyone else, owning the new file is correct.
        let _ = os::copy_owner(&owner, new);
    }
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
        persisted => Ok(persisted.map(|_| Some(SaveOutcome::Created))?),
    }
}

fn update(
    path: &Path,
    expected: &[u8],
    contents: &[u8],
    backup: Backup,
) -> io::Result<Option<SaveOutcome>> {
    let metadata = match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    let (replacement, has_same_owner) = staged_like(&metadata, path, contents)?;
    let backup = (backup == Backup::Numbered).then(|| free_backup_name(path));
    if let Some(backup) = &backup {
        (staged_like(&metadata, path, expected)?.0).persist_noclobber(backup)?;
    }
    // Check as late as possible, to minimize the window in which the rename could overwrite another
    // program's write.
    if read_if_present(path)?.as_deref() != Some(expected) {
        return backup.iter().try_for_each(fs::remove_file).map(|()| None);
    }
    if has_same_owner && !os::has_hard_links(&metadata) {
        replacement.persist(path)?;
    } else {
        // A rename is safer in a crash, but would lose the owner or break the hard links.
        let mut file = File::create(path)?;
        file.write_all(contents).and_then(|()| file.sync_all())?;
    }
    Ok(Some(SaveOutcome::Updated { backup }))
}

fn free_backup_name(path: &Path) -> PathBuf {
    let numbered = (2..).map(|number| format!("{number}.bak"));
    (["bak".to_owned()].into_iter().chain(numbered))
        .map(|extension| path.with_added_extension(extension))
        .find(|name| name.symlink_metadata().is_err())
        .unwrap_or_default()
}

/// Like [`staged`], with the mode and owner of `model`. Also returns whether the owner could be
/// set.
fn staged_like(
    model: &Metadata,
    path: &Path,
    contents: &[u8],
) -> io::Result<(NamedTempFile, bool)> {
    let file = staged(path, contents)?;
    let has_same_owner = os::copy_owner(model, file.path()).is_ok();
    file.as_file().set_permissions(model.permissions())?;
    Ok((file, has_same_owner))
}

/// Writes `contents` to a temporary file in the folder of `path`, and syncs it to disk.
fn staged(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    file.as_file().sync_all().map(|()| file)
}
