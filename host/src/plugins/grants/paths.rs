//! What can be told about a granted path from its name and from the disk.

use std::{
    fs,
    path::{self, Path, PathBuf},
};

use crate::sys::Fingerprint;

/// SQLite and others keep these beside a file, whose own name may have no extension.
const COMPANION_ENDINGS: [&str; 3] = ["-journal", "-shm", "-wal"];
/// As in `.bash_history`, `.gitconfig` and `.netrc`.
const DOTFILE_ENDINGS: [&str; 5] = ["credentials", "gitconfig", "history", "ignore", "rc"];

/// What a worker's paths were when it was confined. A sandbox is bound to the files that it found
/// then, so the worker must be replaced once they are others.
pub struct PathStates {
    /// Those that were missing or go through a link, with where they led.
    unsettled: Vec<(PathBuf, Option<PathBuf>)>,
    ignore_files: Vec<(PathBuf, Option<Fingerprint>)>,
}

impl PathStates {
    pub(super) fn of<'a>(
        granted: impl Iterator<Item = &'a Path>,
        ignore_files: Vec<PathBuf>,
    ) -> Self {
        Self {
            unsettled: granted
                .filter(|path| !path.exists() || path.ancestors().any(Path::is_symlink))
                .map(|path| (path.to_owned(), path.canonicalize().ok()))
                .collect(),
            ignore_files: (ignore_files.into_iter())
                .map(|file| (file.clone(), fingerprint(&file)))
                .collect(),
        }
    }

    pub fn have_changed(&self) -> bool {
        (self.unsettled.iter()).any(|(path, real)| path.canonicalize().ok() != *real)
            || (self.ignore_files.iter()).any(|(file, earlier)| fingerprint(file) != *earlier)
    }
}

fn fingerprint(file: &Path) -> Option<Fingerprint> {
    Some(Fingerprint::of(&fs::metadata(file).ok()?))
}

/// True for `a.db-wal` and `.netrc`. False for `cache`, `.myapp`, `conf.d`, `v1.2` and `my.store/`.
pub fn is_named_like_a_file(path: &Path) -> bool {
    if path.to_string_lossy().ends_with(path::is_separator) {
        return false;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let ends_in_one_of = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let has_extension = path.extension().is_some_and(|extension| {
        extension != "d" && extension.to_string_lossy().contains(char::is_alphabetic)
    });
    has_extension
        || ends_in_one_of(&COMPANION_ENDINGS)
        || name.starts_with('.') && ends_in_one_of(&DOTFILE_ENDINGS)
        || name == ".env"
}
