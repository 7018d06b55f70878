//! Finds the documents under the roots. Nothing else can be searched or read.

use std::{
    collections::{HashMap, HashSet},
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use zmcp_plugin_api::files;

use crate::{Config, extract::Format};

pub struct Documents {
    /// The root folders, as canonical paths.
    pub roots: Vec<PathBuf>,
    pub files: HashMap<String, FileStamp>,
    /// The paths that were skipped, each with the reason.
    pub problems: Vec<(String, String)>,
}

/// The metadata used to detect that a file has been written, or that its permissions have changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub size: u64,
    modified: u64,
    changed: u64,
}

impl Documents {
    pub fn scan(config: &Config) -> Result<Self> {
        let mut found = Self {
            roots: Vec::new(),
            files: HashMap::new(),
            problems: Vec::new(),
        };
        for root in &config.roots {
            match files::canonical(root) {
                Ok(real) => found.add_root(real),
                Err(error) => found
                    .problems
                    .push((root.display().to_string(), error.to_string())),
            }
        }
        found.roots.sort();
        match found.problems.first() {
            Some((path, reason)) if found.files.is_empty() => bail!(
                "There are no documents. {path}: {reason}. The plugin searches zmcp's resource folders, which `--resources` or the bundle's settings name, unless its setting `roots` names others."
            ),
            _ => Ok(found),
        }
    }

    fn add_root(&mut self, root: PathBuf) {
        let is_lock_file = |path: &Path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"))
        };
        let listing = files::list(&root, |path, is_folder| {
            is_folder || Format::of(path).is_some() && !is_lock_file(path)
        });
        self.problems.extend(
            listing
                .problems
                .into_iter()
                .map(|unlisted| (unlisted.path.display().to_string(), unlisted.reason)),
        );
        self.files.reserve(listing.files.len());
        // Skip a symlink whose target is already listed, so that no document appears twice. This
        // works in one pass because the listing puts symlinks last, and includes only those whose
        // target it also lists.
        let mut targets = HashSet::new();
        for file in listing.files {
            let is_repeated = file.target.is_some_and(|target| {
                target
                    .to_str()
                    .is_some_and(|target| self.files.contains_key(target))
                    || !targets.insert(target)
            });
            if is_repeated {
                continue;
            }
            match file.path.into_os_string().into_string() {
                Ok(path) => _ = self.files.insert(path, FileStamp::of(&file.metadata)),
                Err(path) => self.problems.push((
                    path.display().to_string(),
                    "its name is not Unicode; rename it".to_owned(),
                )),
            }
        }
        self.roots.push(root);
    }
}

impl FileStamp {
    fn of(metadata: &Metadata) -> Self {
        let modified = metadata
            .modified()
            .ok()
            .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
            .unwrap_or_default();
        // Use ctime too, because a copy may have the same size and mtime as the file that it
        // replaces.
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ctime() as u64) << 30 | metadata.ctime_nsec() as u64
        };
        #[cfg(not(unix))]
        let changed = 0;
        Self {
            size: metadata.len(),
            modified: modified.as_nanos() as u64,
            changed,
        }
    }
}

/// Returns a short hash of a JSON value, which is stable from one run to the next.
pub fn digest(json: &serde_json::Value) -> String {
    use sha2::{Digest, Sha256};
    Sha256::digest(json.to_string())[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
