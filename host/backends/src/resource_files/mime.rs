//! Determines a file's MIME type.

use std::path::Path;

const TEXT: &str = "text/plain";
const BYTES: &str = "application/octet-stream";

/// Extensions of text files that mime_guess misidentifies, for example as video.
const MISJUDGED: [&str; 6] = ["bat", "java", "mod", "mts", "org", "ts"];

/// Returns the type to list. A file of unknown type, such as a `Makefile`, is usually text.
pub fn as_listed(path: &Path) -> &'static str {
    guess(path).unwrap_or(TEXT)
}

/// Returns the type for a file whose contents turned out to be binary.
pub fn of_blob(path: &Path) -> &'static str {
    guess(path).unwrap_or(BYTES)
}

/// Whether a file is a blob even if its bytes happen to be valid text.
pub fn is_binary(path: &Path) -> bool {
    match as_listed(path) {
        "image/svg+xml" => false,
        "application/pdf" | BYTES => true,
        mime_type => ["image/", "audio/", "video/", "font/"]
            .iter()
            .any(|kind| mime_type.starts_with(kind)),
    }
}

pub(super) fn guess(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?.to_str()?.to_lowercase();
    mime_guess::from_ext(&extension)
        .first_raw()
        .filter(|_| !MISJUDGED.contains(&extension.as_str()))
}
