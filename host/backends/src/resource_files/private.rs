//! Recognizes zmcp's config and audit log, and the copies that editors and people leave beside them.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::mime;

/// Extensions that copies often have. An extension with no known MIME type also counts.
const EXTENSIONS_OF_COPIES: [&str; 5] = ["bak", "gz", "old", "txt", "zip"];

/// Whether `path` is one of the `private` files, or is in the same folder and named like a copy.
/// `#zmcp.toml#`, `zmcp copy.toml`, `zmcp.bak` and `zmcp_old` count as copies. `zmcp.md` does not.
pub fn is_private(path: &Path, is_folder: bool, private: &[PathBuf]) -> bool {
    let lowercase =
        |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    let is_copy_of = |original: &PathBuf| {
        let (name, extension) = (lowercase(path.file_name()), lowercase(path.extension()));
        let stem = lowercase(original.file_stem());
        let has_same_type =
            original.extension().is_some() && extension == lowercase(original.extension());
        let may_be_copy = has_same_type
            || EXTENSIONS_OF_COPIES.contains(&&*extension)
            || mime::guess(path).is_none();
        has_word(&name, &lowercase(original.file_name()))
            || !is_folder
                && (may_be_copy && has_word(&name, &stem)
                    || has_same_type && name.starts_with(&stem))
    };
    let folder = path.parent();
    (private.iter())
        .filter(|original| original.parent() == folder)
        .any(is_copy_of)
}

/// Matches whole words only, so that an audit log named `log` does not hide `changelog.md`.
fn has_word(name: &str, word: &str) -> bool {
    name.match_indices(word).any(|(start, _)| {
        !name[..start].ends_with(char::is_alphabetic)
            && !name[start + word.len()..].starts_with(char::is_alphabetic)
    })
}
