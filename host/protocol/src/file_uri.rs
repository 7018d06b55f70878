//! Turns paths into `file://` URIs and back.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use percent_encoding::{
    AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode,
};
use url::Url;

/// The `url` crate leaves `[`, `|` and others unescaped, but RFC 3986 does not allow them.
const STILL_UNSAFE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/')
    .remove(b':')
    .remove(b'%');

pub fn of_file(path: &Path) -> Option<String> {
    Some(utf8_percent_encode(Url::from_file_path(path).ok()?.as_str(), STILL_UNSAFE).to_string())
}

/// Returns a folder's URI, with a trailing slash.
pub fn of_folder(path: &Path) -> Option<String> {
    of_file(path).map(|uri| if uri.ends_with('/') { uri } else { uri + "/" })
}

/// Appends the parts of a path to the start of a URI, of any scheme.
pub fn joined<'a>(start: &str, parts: impl Iterator<Item = &'a OsStr>) -> String {
    const UNSAFE_IN_PART: &AsciiSet = &STILL_UNSAFE.add(b'/').add(b':').add(b'%');
    let parts =
        parts.map(|part| percent_encode(part.as_encoded_bytes(), UNSAFE_IN_PART).to_string());
    start.to_owned() + &Vec::from_iter(parts).join("/")
}

/// Returns the name that one part of a URI's path stands for.
pub fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into_owned()
}

/// Normalizes a file URI to the spelling in `resources/list`. Other URIs are returned unchanged.
pub fn as_listed(uri: &str) -> String {
    to_path(uri)
        .and_then(|path| of_file(&path))
        .unwrap_or_else(|| uri.to_owned())
}

pub fn to_path(uri: &str) -> Option<PathBuf> {
    let url = Url::parse(uri).ok()?;
    let is_plain_file = url.scheme() == "file" && url.query().is_none() && url.fragment().is_none();
    is_plain_file.then(|| url.to_file_path().ok())?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_name_survives_being_listed_and_read(name in r"a(%2e|%2F|\.\.|[%#?\[|\\ +\n]|[^/\x00])*") {
            let path = match cfg!(windows) {
                true => Path::new(r"C:\folder").join(name.replace(['\\', ':'], "")),
                false => Path::new("/folder").join(name),
            };
            let uri = of_file(&path).unwrap();
            prop_assert!(uri.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._~/:%".contains(&b)));
            prop_assert_eq!(to_path(&uri), Some(path));
        }
    }
}
