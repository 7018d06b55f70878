//! The list of the files under the resource folders, and how it is kept up to date.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use zmcp_common::{
    os::Fingerprint,
    problem::{Flaw, Problem},
    units::Size,
};
use zmcp_plugin_api::files;
use zmcp_protocol::{About, ResourceSpec, file_uri};

use super::{mime, private};

/// The files under the resource folders.
#[derive(Default)]
pub struct FileIndex {
    /// By URI.
    pub files: BTreeMap<String, ResourceFile>,
    /// Each folder's URI, with a slash at the end.
    pub(super) root_uris: Vec<String>,
    /// The same folders, as canonical paths.
    roots: Vec<Arc<Path>>,
    /// Every folder that the scan has read.
    folders: HashSet<PathBuf>,
    /// The files that the scan has left out as private.
    pub(super) private: Vec<PathBuf>,
    pub(super) enclosing_ignore_files: Vec<PathBuf>,
    /// Each listed symlink's target, with the symlink's URI.
    links: Vec<(PathBuf, String)>,
    /// Whether the folders have any link, listed or not.
    has_links: bool,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceFile {
    pub(super) root: Arc<Path>,
    pub(super) relative: PathBuf,
    /// The real path, for a symlink or a file in a Kubernetes volume.
    pub(super) target: Option<PathBuf>,
    pub(super) fingerprint: Fingerprint,
}

impl FileIndex {
    /// Scans the folders, skipping the `private` files and backups next to them. Calls `on_folder`
    /// before reading each folder. Blocks.
    pub fn scan(folders: &[PathBuf], private: &[PathBuf], on_folder: &dyn Fn(&Path)) -> Self {
        let mut index = Self {
            private: private.to_vec(),
            ..Self::default()
        };
        for root in folders
            .iter()
            .filter_map(|folder| files::canonical(folder).ok())
        {
            let listing = files::list(&root, |path, is_folder| {
                let is_private = private::is_private(path, is_folder, private);
                if is_folder && !is_private {
                    on_folder(path);
                    index.folders.insert(path.to_owned());
                }
                !is_private
            });
            index.problems.extend(
                listing.problems.into_iter().map(|unlisted| {
                    Flaw::new(unlisted.line, unlisted.reason).in_file(unlisted.path)
                }),
            );
            index.has_links |= listing.has_links;
            index.root_uris.extend(file_uri::of_folder(&root));
            let root = Arc::<Path>::from(root);
            index.roots.push(root.clone());
            let relative = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_owned();
            for file in listing.files {
                if let Some(uri) = file_uri::of_file(&file.path) {
                    index
                        .links
                        .extend(file.target.clone().map(|target| (target, uri.clone())));
                    index.files.entry(uri).or_insert(ResourceFile {
                        root: root.clone(),
                        relative: relative(&file.path),
                        target: file.target.as_deref().map(relative),
                        fingerprint: Fingerprint::of(&file.metadata),
                    });
                }
            }
        }
        index.enclosing_ignore_files = index.find_enclosing_ignore_files();
        index
    }

    pub(super) fn find_enclosing_ignore_files(&self) -> Vec<PathBuf> {
        self.roots
            .iter()
            .flat_map(|root| files::enclosing_ignore_files(root))
            .collect()
    }

    /// Reports the listed files that a client would fail to read.
    pub fn unreadable(&self, max_size: Size) -> impl Iterator<Item = Problem> {
        self.files.values().filter_map(move |file| {
            let path = file.path();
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

    /// Returns the index edits for a change at one path, without reading any folder. Returns `None`
    /// if a full scan is needed, as for a folder, a symlink or an ignore file. Blocks.
    pub(super) fn edits_for(&self, path: &Path) -> Option<Vec<Edit>> {
        // Ignore a stale event from a folder that is no longer served.
        if !self.folders.contains(path.parent()?) {
            return Some(Vec::new());
        }
        if files::is_hidden(path) {
            // A file that is listed may have just been marked as hidden.
            let is_listed =
                file_uri::of_file(path).is_some_and(|uri| self.files.contains_key(&uri));
            return (!files::affects_listing(path) && !is_listed).then(Vec::new);
        }
        let (uri, metadata) = (file_uri::of_file(path)?, path.symlink_metadata().ok());
        let fingerprint = metadata
            .as_ref()
            .filter(|metadata| metadata.is_file())
            .map(Fingerprint::of);
        // Adding or removing a file can fix or break a symlink, or resolve a problem.
        let is_simple = !self.has_links && self.links.is_empty() && self.problems.is_empty();
        match (self.files.get(&uri), &metadata, fingerprint) {
            (Some(ResourceFile { target: None, .. }), _, Some(fingerprint)) => {
                let links = self
                    .links
                    .iter()
                    .filter(|(target, _)| target == path)
                    .map(|(_, link)| link);
                let rewritten = |uri: &String| {
                    Some((
                        uri.clone(),
                        Some(ResourceFile {
                            fingerprint,
                            ..self.files.get(uri)?.clone()
                        }),
                    ))
                };
                links.chain([&uri]).map(rewritten).collect()
            }
            (Some(_), None, _) => is_simple.then(|| vec![(uri, None)]),
            (Some(_), Some(_), _) => None,
            // It may be the real file behind a path in a Kubernetes volume.
            (None, ..) if self.links.iter().any(|(target, _)| target == path) => None,
            (None, None, _) => Some(Vec::new()),
            (None, Some(metadata), fingerprint) => {
                let mut roots = self.roots.iter().filter(|root| path.starts_with(root));
                let root = roots.next().filter(|_| roots.next().is_none())?;
                if private::is_private(path, metadata.is_dir(), &self.private)
                    || files::is_ignored(root, path, metadata.is_dir()).ok()?
                {
                    return Some(Vec::new());
                }
                let relative = path.strip_prefix(root).ok()?.to_owned();
                let file = ResourceFile {
                    root: root.clone(),
                    relative,
                    target: None,
                    fingerprint: fingerprint?,
                };
                is_simple.then(|| vec![(uri, Some(file))])
            }
        }
    }

    /// The edits that would turn this index's files into those of `newer`.
    pub(super) fn edits_towards(&self, newer: &Self) -> Vec<Edit> {
        let changed = newer
            .files
            .iter()
            .filter(|(uri, file)| self.files.get(*uri) != Some(file));
        let removed = self
            .files
            .keys()
            .filter(|uri| !newer.files.contains_key(*uri));
        changed
            .map(|(uri, file)| (uri.clone(), Some(file.clone())))
            .chain(removed.map(|uri| (uri.clone(), None)))
            .collect()
    }

    /// Returns what to notify clients of. Call it before the edits are applied.
    pub(super) fn changes(&self, edits: &[Edit]) -> Changes {
        let as_listed = |file: &ResourceFile| (file.relative.clone(), file.fingerprint.size);
        let mut changes = Changes::default();
        for (uri, file) in edits
            .iter()
            .filter(|(uri, file)| self.files.get(uri) != file.as_ref())
        {
            changes.is_list_changed |=
                self.files.get(uri).map(as_listed) != file.as_ref().map(as_listed);
            changes.updated_uris.push(uri.clone());
        }
        changes
    }
}

/// A URI, with its new entry or with `None` to remove it.
pub type Edit = (String, Option<ResourceFile>);

#[derive(Default)]
pub struct Changes {
    pub is_list_changed: bool,
    /// The files that have been written, added or removed.
    pub updated_uris: Vec<String>,
}

impl ResourceFile {
    /// The served folder that it is in, as a canonical path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn relative(&self) -> &Path {
        &self.relative
    }

    pub fn path(&self) -> PathBuf {
        self.root.join(&self.relative)
    }

    pub fn file_name(&self) -> String {
        let name = self.relative.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    pub fn size(&self) -> u64 {
        self.fingerprint.size
    }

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
