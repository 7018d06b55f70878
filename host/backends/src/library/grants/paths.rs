//! Detects changes to granted paths, and guesses from a path's name whether it is a file.

use std::{
    path::{self, Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use zmcp_common::os::Fingerprint;

/// The state of a worker's granted paths when it was sandboxed. The sandbox is bound to the files
/// that existed then, so the worker must be replaced if a path now refers to a different file.
pub struct PathStates {
    /// The paths that were missing or contain a symlink, each with what it resolved to.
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
                .map(|file| (file.clone(), Fingerprint::at(&file)))
                .collect(),
        }
    }

    /// Whether there is nothing that could change.
    pub fn are_settled(&self) -> bool {
        self.unsettled.is_empty() && self.ignore_files.is_empty()
    }

    /// Blocks.
    pub fn have_changed(&self) -> bool {
        (self.unsettled.iter()).any(|(path, real)| path.canonicalize().ok() != *real)
            || (self.ignore_files.iter()).any(|(file, earlier)| Fingerprint::at(file) != *earlier)
    }
}

/// True for `a.db-wal` and `.netrc`. False for `cache`, `.myapp`, `conf.d`, `v1.2` and `my.store/`.
pub fn is_named_like_a_file(path: &Path) -> bool {
    static FILE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x)
            # An extension with a letter, which a rotated log's number may follow.
            [^/]\.[^./]*[A-Za-z][^./]*(\.[0-9]+)?$
            # What SQLite keeps beside a database, whose own name may have no extension.
            | -(journal|shm|wal)$
            # Well-known files in a home folder.
            | /\.(env|zshenv|[^/]*(credentials|gitconfig|history|ignore|pass|profile|rc))$
            | /\.[^/]+/(authorized_keys|config|credentials|known_hosts)$";
        Regex::new(pattern).expect("a valid pattern")
    });
    let path = path.to_string_lossy().replace(path::is_separator, "/");
    FILE.is_match(&path) && !path.ends_with(".d")
}
