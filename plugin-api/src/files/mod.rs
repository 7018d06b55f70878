//! Lists folders and reads text by the same rules that zmcp uses for resources. Requires the
//! `files` feature.

mod paths;
mod rules;

use std::{
    collections::HashMap,
    fs::{self, DirEntry, Metadata},
    path::{Path, PathBuf},
};

use paths::in_ordinary_form;
pub use paths::{canonical, has_hidden_name, is_hidden};
use rules::Rules;
pub use rules::{IGNORE_FILES, enclosing_ignore_files};

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The files in no particular order, except that symlinks come last.
    pub files: Vec<ListedFile>,
    pub problems: Vec<Unlisted>,
    /// Whether the folders contain any symlink, listed or not.
    pub has_links: bool,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct ListedFile {
    pub path: PathBuf,
    /// The file's real path, if it is a symlink or is in a Kubernetes volume.
    pub target: Option<PathBuf>,
    pub metadata: Metadata,
}

/// Why a folder was left out. `path` is the folder, or the ignore file that could not be used.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unlisted {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub reason: String,
}

/// A folder that is still to be read.
struct Folder {
    /// The path that appears in the listing.
    path: PathBuf,
    /// The real path. It differs from `path` only for a folder in a Kubernetes volume.
    real: PathBuf,
    rules: Rules,
}

/// Lists the regular files under `root`, which must be canonical. Leaves out hidden files, ignored
/// files, and symlinks whose target is not itself listed. The ignore files that apply are those
/// inside `root` and its [`enclosing_ignore_files`].
///
/// Before any other path is read, `wants` is called with it and with whether it is a folder.
/// Returning `false` skips the path.
pub fn list(root: &Path, mut wants: impl FnMut(&Path, bool) -> bool) -> Listing {
    let (mut listing, mut links, mut folders) = (Listing::default(), Vec::new(), Vec::new());
    if wants(root, true) {
        match Rules::enclosing(root) {
            Ok(rules) => folders.push(Folder {
                path: root.to_owned(),
                real: root.to_owned(),
                rules,
            }),
            Err(problem) => listing.problems.push(problem),
        }
    }
    let mut is_ignored_from_above = false;
    while let Some(mut folder) = folders.pop() {
        let entries = folder.read().unwrap_or_else(|problem| {
            listing.problems.push(problem);
            Vec::new()
        });
        for entry in entries {
            let (path, real) = (folder.path.join(entry.file_name()), entry.path());
            let Some(kind) = entry.file_type().ok().filter(|_| !is_hidden(&path)) else {
                continue;
            };
            if let Some(rules_folder) = folder.rules.ignoring(&path, kind.is_dir()) {
                is_ignored_from_above |= !rules_folder.starts_with(root);
                continue;
            }
            let is_in_volume = real != path;
            if !wants(&real, kind.is_dir())
                || is_in_volume && !kind.is_dir() && !wants(&path, false)
            {
                continue;
            }
            if kind.is_dir() {
                let rules = folder.rules.clone();
                folders.push(Folder { path, real, rules });
            } else if kind.is_symlink() {
                links.push(path);
            } else if let Some(metadata) = entry.metadata().ok().filter(Metadata::is_file) {
                listing.files.push(ListedFile {
                    path,
                    target: is_in_volume.then_some(real),
                    metadata,
                });
            }
        }
    }
    listing.has_links = !links.is_empty();
    let linked = follow(links, &listing.files);
    listing.files.extend(linked);
    let reason = if is_ignored_from_above {
        "nothing in it is listed, because of the ignore rules of the repository that it is in; an .ignore file in it can take them back, with a line such as `!*.md`"
    } else {
        "nothing in it is listed, because links that lead out of it are not followed; give the folder that they lead to"
    };
    if listing.files.is_empty() && (is_ignored_from_above || listing.has_links) {
        listing.problems.push(Unlisted {
            path: root.to_owned(),
            line: None,
            reason: reason.to_owned(),
        });
    }
    listing
}

/// Whether an ignore file excludes `path`, whose folder must be one that [`list`] has read under
/// `root`.
pub fn is_ignored(root: &Path, path: &Path, is_folder: bool) -> Result<bool, Unlisted> {
    let mut rules = Rules::enclosing(root)?;
    let folders: Vec<&Path> = path
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(root))
        .collect();
    for folder in folders.into_iter().rev() {
        rules.add_ignore_files_in(folder)?;
    }
    Ok(rules.ignoring(path, is_folder).is_some())
}

/// Whether a hidden file, such as an ignore file, affects what [`list`] returns.
pub fn affects_listing(path: &Path) -> bool {
    starts_with_two_dots(path)
        || [".git"]
            .iter()
            .chain(&IGNORE_FILES)
            .any(|name| path.ends_with(name))
}

impl Folder {
    /// Adds this folder's ignore rules to the inherited ones, and returns its entries.
    fn read(&mut self) -> Result<Vec<DirEntry>, Unlisted> {
        self.rules.add_ignore_files_in(&self.path)?;
        let read = |folder: &Path| {
            let entries = fs::read_dir(folder).map_err(|error| Unlisted {
                path: self.path.clone(),
                line: None,
                reason: format!("cannot list it: {error}"),
            });
            entries.map(|entries| entries.flatten().collect::<Vec<_>>())
        };
        let mut entries = read(&self.real)?;
        // Kubernetes keeps a ConfigMap's files in a hidden folder that the symlink `..data` points
        // to, and puts a symlink to each file in the visible folder.
        let current_version = (entries.iter())
            .find(|entry| entry.file_name() == "..data")
            .and_then(|link| canonical(&link.path()).ok())
            .filter(|version| {
                version.parent() == Some(&self.real) && starts_with_two_dots(version)
            });
        if let Some(version) = current_version {
            let is_linked = |entry: &DirEntry| {
                let link = self.real.join(entry.file_name()).read_link();
                link.is_ok_and(|to| to == Path::new("..data").join(entry.file_name()))
            };
            entries.retain(|entry| !is_linked(entry));
            entries.extend(read(&version)?.into_iter().filter(is_linked));
        }
        Ok(entries)
    }
}

/// Only Kubernetes starts a name with two dots. Requiring them keeps a `..data` symlink from
/// exposing `.git` or `.ssh`.
fn starts_with_two_dots(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".."))
}

/// Resolves symlinks. A symlink is listed only if its target is, so it reveals nothing new.
fn follow(links: Vec<PathBuf>, files: &[ListedFile]) -> Vec<ListedFile> {
    if links.is_empty() {
        return Vec::new();
    }
    let listed: HashMap<PathBuf, &ListedFile> = files
        .iter()
        .map(|file| {
            (
                in_ordinary_form(file.target.as_ref().unwrap_or(&file.path).clone()),
                file,
            )
        })
        .collect();
    let follow = |path: PathBuf| {
        let file = listed.get(&canonical(&path).ok()?)?;
        Some(ListedFile {
            path,
            metadata: file.metadata.clone(),
            target: Some(file.target.as_ref().unwrap_or(&file.path).clone()),
        })
    };
    links.into_iter().filter_map(follow).collect()
}

/// The error message to use if [`decode`] fails.
pub const NOT_TEXT: &str = "it is not UTF-8 text; save it as UTF-8";

/// Decodes UTF-8, or UTF-16 with a byte order mark. Returns `None` if the bytes are not text.
pub fn decode(bytes: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then_some(text)
}

/// Like [`decode`], but turns every line ending into `\n`. Use it for files that will be parsed.
pub fn decode_lines(bytes: &[u8]) -> Option<String> {
    Some(decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}
