//! Gives a file its MIME type.

use std::path::Path;

const TEXT: &str = "text/plain";
const BYTES: &str = "application/octet-stream";

/// Text files that mime_guess takes for video and the like.
const MISJUDGED: [&str; 6] = ["bat", "java", "mod", "mts", "org", "ts"];

/// A file of no known type, such as a `Makefile`, is most often text.
pub fn as_listed(path: &Path) -> &'static str {
    guess(path).unwrap_or(TEXT)
}

/// For a file that has turned out not to be text.
pub fn of_blob(path: &Path) -> &'static str {
    guess(path).unwrap_or(BYTES)
}

/// Whether a file is a blob even where its bytes happen to be valid text.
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
