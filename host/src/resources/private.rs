//! Recognizes zmcp's config and audit log, and the copies that editors and people leave beside them.

use std::path::{Path, PathBuf};

const BACKUP_EXTENSIONS: [&str; 11] = [
    "backup", "bak", "bk", "bkp", "copy", "gz", "old", "orig", "save", "swp", "tmp",
];

/// Whether `path` is one of the `private` files or, beside one, is named like a copy of it: as
/// `#zmcp.toml#`, `zmcp.toml~`, `zmcp copy.toml` and `zmcp.bak` are, and `zmcp.md` is not.
pub fn is_private(path: &Path, private: &[PathBuf]) -> bool {
    let lowercase =
        |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    let is_copy_of = |original: &PathBuf| {
        let (name, own_extension) = (lowercase(path.file_name()), lowercase(path.extension()));
        let extension = own_extension.trim_end_matches(['~', '#']);
        let is_backup = path.extension().is_some()
            && (extension == lowercase(original.extension())
                || extension.bytes().all(|byte| byte.is_ascii_digit())
                || BACKUP_EXTENSIONS.contains(&extension));
        name.contains(&lowercase(original.file_name()))
            || is_backup && name.contains(&lowercase(original.file_stem()))
    };
    (private.iter())
        .filter(|original| original.parent() == path.parent())
        .any(is_copy_of)
}
