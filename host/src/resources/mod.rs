//! Resources that are files. What is not listed cannot be read: a URI is only ever a key into
//! the index, never a path to open.

mod mime;
mod private;
mod read;
mod uri;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use read::ReadError;
pub use uri::as_listed;
use zmcp_plugin_api::files;

use crate::{
    config::Size,
    problem::{Flaw, Problem},
    protocol::{About, ResourceSpec},
    sys::Fingerprint,
};

/// The files under the resource folders.
#[derive(Default)]
pub struct FileIndex {
    /// By URI.
    pub files: BTreeMap<String, ResourceFile>,
    /// Each folder's URI, with a slash at the end.
    roots: Vec<String>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceFile {
    root: Arc<Path>,
    relative: PathBuf,
    /// Where it really is, for a link or a file in a Kubernetes volume.
    target: Option<PathBuf>,
    fingerprint: Fingerprint,
}

impl FileIndex {
    /// Blocks. `private` files are left out, with their backups beside them. `on_folder` hears of
    /// each folder before it is read.
    pub fn scan(folders: &[PathBuf], private: &[PathBuf], on_folder: &dyn Fn(&Path)) -> Self {
        let mut index = Self::default();
        for root in folders
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
        {
            let listing = files::list(&root, |path, is_folder| {
                let is_private = private::is_private(path, is_folder, private);
                if is_folder && !is_private {
                    on_folder(path);
                }
                !is_private
            });
            index.problems.extend(
                listing.problems.into_iter().map(|unlisted| {
                    Flaw::new(unlisted.line, unlisted.reason).in_file(unlisted.path)
                }),
            );
            index.roots.extend(uri::of_folder(&root));
            let root = Arc::<Path>::from(root);
            let relative = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_owned();
            for file in listing.files {
                if let Some(uri) = uri::of_file(&file.path) {
                    index.files.entry(uri).or_insert(ResourceFile {
                        root: root.clone(),
                        relative: relative(&file.path),
                        target: file.target.as_deref().map(relative),
                        fingerprint: Fingerprint::of(&file.metadata),
                    });
                }
            }
        }
        index
    }

    /// The files that are listed, and that a client would fail to read.
    pub fn unreadable(&self, max_size: Size) -> impl Iterator<Item = Problem> {
        self.files.values().filter_map(move |file| {
            let path = file.root.join(&file.relative);
            match std::fs::File::open(&path) {
                Err(error) => Some(Problem::new(path, format!("cannot read it: {error}"))),
                Ok(_) if file.fingerprint.size > max_size.bytes() as u64 => Some(Problem::new(
                    path,
                    format!(
                        "it {}; raise that, or name it in an .ignore file",
                        max_size.exceeded("resource_size")
                    ),
                )),
                Ok(_) => None,
            }
        })
    }

    pub fn lists_the_same_as(&self, other: &Self) -> bool {
        fn listed(index: &FileIndex) -> impl Iterator<Item = (&String, &PathBuf, u64)> {
            index
                .files
                .iter()
                .map(|(uri, file)| (uri, &file.relative, file.fingerprint.size))
        }
        listed(self).eq(listed(other))
    }

    /// The URIs of the files that have been written, added or removed since `earlier`.
    pub fn updated_since(&self, earlier: &Self) -> Vec<String> {
        let changed = self
            .files
            .iter()
            .filter(|(uri, file)| earlier.files.get(*uri) != Some(file));
        let removed = earlier
            .files
            .iter()
            .filter(|(uri, _)| !self.files.contains_key(*uri));
        changed.chain(removed).map(|(uri, _)| uri.clone()).collect()
    }
}

impl ResourceFile {
    pub fn spec(&self, uri: &str) -> ResourceSpec {
        let parts: Vec<_> = self
            .relative
            .iter()
            .map(|part| part.to_string_lossy())
            .collect();
        let mime_type = Some(mime::as_listed(&self.relative).to_owned());
        let about = About {
            name: parts.join("/"),
            mime_type,
            ..About::default()
        };
        ResourceSpec {
            uri: uri.to_owned(),
            about,
            size: Some(self.fingerprint.size),
        }
    }
}
