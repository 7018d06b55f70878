//! Finds the cargo workspace around a crate, without cargo, which refuses a crate whose API is missing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut};

use super::sdk;
use crate::install::replace::{Backup, replace};

pub struct Workspace {
    pub root: PathBuf,
    manifest: DocumentMut,
}

impl Workspace {
    /// Returns the workspace that cargo would take for a crate in `folder`, which must be a real path.
    pub fn of(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(|root| {
            let manifest = read_manifest(root).filter(|own| own.contains_key("workspace"))?;
            let workspace = Self {
                root: root.to_owned(),
                manifest,
            };
            let names_it = |key| {
                workspace
                    .list(key)
                    .any(|path| folder.starts_with(root.join(path)))
            };
            (!names_it("exclude") || names_it("members")).then_some(workspace)
        })
    }

    pub fn members(&self) -> Vec<PathBuf> {
        let root = glob::Pattern::escape(&self.root.to_string_lossy());
        let patterns = self
            .list("members")
            .map(|member| format!("{root}/{member}"));
        patterns
            .flat_map(|pattern| glob::glob(&pattern))
            .flatten()
            .flatten()
            .collect()
    }

    /// Lists a crate among the members, as `cargo new` would. Returns the manifest's path.
    pub fn add_member(mut self, folder: &Path) -> Result<PathBuf> {
        if !self.members().iter().any(|member| member == folder) {
            let relative = folder.strip_prefix(&self.root)?.to_string_lossy();
            self.push("members", &relative.replace(std::path::MAIN_SEPARATOR, "/"));
        }
        // Otherwise the API's crates would be members too, and the author's own checks would run on them.
        if self.list("exclude").all(|path| path != sdk::FOLDER) {
            self.push("exclude", sdk::FOLDER);
        }
        save_manifest(&self.root, &self.manifest)
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        let list = self.manifest["workspace"]
            .get(key)
            .and_then(|list| list.as_array());
        list.into_iter().flatten().filter_map(|item| item.as_str())
    }

    fn push(&mut self, key: &str, item: &str) {
        let list = self.manifest["workspace"][key].or_insert(Array::new().into());
        list.as_array_mut()
            .map(|list| list.push(item))
            .unwrap_or_default();
    }
}

/// Returns `None` for a manifest with a mistake too, which cargo explains better.
pub fn read_manifest(folder: &Path) -> Option<DocumentMut> {
    fs::read_to_string(folder.join("Cargo.toml"))
        .ok()?
        .parse()
        .ok()
}

/// Returns the file's path.
pub fn save_manifest(folder: &Path, manifest: &DocumentMut) -> Result<PathBuf> {
    let file = folder.join("Cargo.toml");
    let save = || {
        let (before, mut text) = (fs::read(&file)?, manifest.to_string());
        if before.contains(&b'\r') {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        replace(&file, Some(&before), text.as_bytes(), Backup::None)?
            .ok_or_else(|| std::io::Error::other("it was changed in the meantime"))
    };
    save().with_context(|| format!("cannot save {}", file.display()))?;
    Ok(file)
}
