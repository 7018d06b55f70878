//! Lists folders and reads text by the rules that zmcp has for resources. It needs the `files`
//! feature.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// A later one overrides an earlier one.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// The ignore rules of a folder and of those above it, outermost first.
type Rules = Vec<Rc<Gitignore>>;

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// In no particular order.
    pub files: Vec<ListedFile>,
    pub problems: Vec<Unlisted>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct ListedFile {
    pub path: PathBuf,
    /// For a link, the listed file that it leads to.
    pub target: Option<PathBuf>,
    pub metadata: Metadata,
}

/// Why a folder is left out. The path is its own, or that of its ignore file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unlisted {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub reason: String,
}

/// The regular files under `root`, which must be canonical. It leaves out what is hidden, what an
/// ignore file inside `root` names, and links to anything that is not listed itself.
///
/// `wants` is asked about each other path, with whether it is a folder, before that is read.
pub fn list(root: &Path, mut wants: impl FnMut(&Path, bool) -> bool) -> Listing {
    let (mut listing, mut links) = (Listing::default(), Vec::new());
    let mut folders = Vec::from_iter(wants(root, true).then(|| (root.to_owned(), Rules::new())));
    while let Some((folder, mut rules)) = folders.pop() {
        let entries = read_rules(&folder).and_then(|own| {
            rules.extend(own.map(Rc::new));
            fs::read_dir(&folder).map_err(|error| Unlisted {
                path: folder,
                line: None,
                reason: format!("cannot list it: {error}"),
            })
        });
        for entry in entries
            .map_err(|problem| listing.problems.push(problem))
            .into_iter()
            .flatten()
            .flatten()
        {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else {
                continue;
            };
            if is_hidden(&path)
                || is_ignored(&rules, &path, kind.is_dir())
                || !wants(&path, kind.is_dir())
            {
                continue;
            }
            if kind.is_dir() {
                folders.push((path, rules.clone()));
            } else if kind.is_symlink() {
                links.push(path);
            } else if let Some(metadata) = entry.metadata().ok().filter(Metadata::is_file) {
                listing.files.push(ListedFile {
                    path,
                    target: None,
                    metadata,
                });
            }
        }
    }
    let linked = follow(links, &listing.files);
    listing.files.extend(linked);
    listing
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A link is listed only where the file that it leads to is, so it reveals nothing more.
fn follow(links: Vec<PathBuf>, files: &[ListedFile]) -> Vec<ListedFile> {
    if links.is_empty() {
        return Vec::new();
    }
    let listed: HashMap<&Path, &Metadata> = files
        .iter()
        .map(|file| (file.path.as_path(), &file.metadata))
        .collect();
    let follow = |path: PathBuf| {
        let target = path.canonicalize().ok()?;
        Some(ListedFile {
            path,
            metadata: Metadata::clone(listed.get(target.as_path())?),
            target: Some(target),
        })
    };
    links.into_iter().filter_map(follow).collect()
}

fn is_ignored(rules: &Rules, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = rules
        .iter()
        .rev()
        .map(|rules| rules.matched(path, is_folder));
    verdicts
        .find(|verdict| !verdict.is_none())
        .is_some_and(|verdict| verdict.is_ignore())
}

/// Fails closed: where its rules cannot be read, nothing in a folder is listed. The ignore crate's
/// own walker would carry on, and it does not read the UTF-16 that PowerShell writes.
fn read_rules(folder: &Path) -> Result<Option<Gitignore>, Unlisted> {
    let unusable = |path: &Path, line, reason: &dyn std::fmt::Display| Unlisted {
        path: path.to_owned(),
        line,
        reason: format!("its folder is not served, because {reason}"),
    };
    let mut builder = None;
    for path in IGNORE_FILES
        .map(|name| folder.join(name))
        .into_iter()
        .filter(|path| path.is_file())
    {
        let builder = builder.get_or_insert_with(|| GitignoreBuilder::new(folder));
        let bytes = fs::read(&path).map_err(|error| unusable(&path, None, &error))?;
        let rules = decode_lines(&bytes).ok_or_else(|| unusable(&path, None, &NOT_TEXT))?;
        for (line, rule) in (1..).zip(rules.lines()) {
            builder
                .add_line(None, rule)
                .map_err(|error| unusable(&path, Some(line), &error))?;
        }
    }
    builder
        .map(|builder| {
            builder
                .build()
                .map_err(|error| unusable(folder, None, &error))
        })
        .transpose()
}

/// What to say where [`decode`] fails.
pub const NOT_TEXT: &str = "it is not UTF-8 text; save it as UTF-8";

/// Decodes UTF-8, or UTF-16 with a byte order mark. `None` where the bytes are not text.
pub fn decode(bytes: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then_some(text)
}

/// Like [`decode`], with `\n` for every line ending: for files that are parsed.
pub fn decode_lines(bytes: &[u8]) -> Option<String> {
    Some(decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}
