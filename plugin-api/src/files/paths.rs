//! What a path is called, and whether it is hidden, on each system.

use std::{
    io,
    path::{Component, Path, PathBuf, Prefix},
};

/// Like [`Path::canonicalize`], but on Windows it returns `C:\notes` and not `\\?\C:\notes`, which
/// equals no path that a user or another program writes.
#[allow(clippy::disallowed_methods, reason = "this is its replacement")]
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().map(in_ordinary_form)
}

/// The dunce crate would leave a long path as it is, which would then seem to be outside its own folder.
/// The standard library adds the prefix again where a long path needs it.
pub(super) fn in_ordinary_form(path: PathBuf) -> PathBuf {
    let mut parts = path.components();
    let start = match parts.next() {
        Some(Component::Prefix(prefix)) => match prefix.kind() {
            Prefix::VerbatimDisk(letter) => PathBuf::from(format!("{}:", char::from(letter))),
            Prefix::VerbatimUNC(server, share) => {
                PathBuf::from(format!(r"\\{}\{}", server.display(), share.display()))
            }
            _ => return path,
        },
        _ => return path,
    };
    start.join(parts.as_path())
}

/// Whether the file's name starts with a dot, or macOS or Windows has marked it as hidden.
pub fn is_hidden(path: &Path) -> bool {
    has_hidden_name(path) || has_hidden_attribute(path)
}

/// Whether the file's name starts with a dot. Unlike [`is_hidden`], this never looks at the disk.
pub fn has_hidden_name(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

#[cfg(windows)]
fn has_hidden_attribute(path: &Path) -> bool {
    use std::os::windows::fs::MetadataExt;

    const FILE_ATTRIBUTE_HIDDEN: u32 = 0x2;
    (path.symlink_metadata()).is_ok_and(|file| file.file_attributes() & FILE_ATTRIBUTE_HIDDEN != 0)
}

#[cfg(target_os = "macos")]
fn has_hidden_attribute(path: &Path) -> bool {
    use std::os::macos::fs::MetadataExt;

    const UF_HIDDEN: u32 = 0x8000;
    (path.symlink_metadata()).is_ok_and(|file| file.st_flags() & UF_HIDDEN != 0)
}

#[cfg(not(any(windows, target_os = "macos")))]
fn has_hidden_attribute(_: &Path) -> bool {
    false
}
