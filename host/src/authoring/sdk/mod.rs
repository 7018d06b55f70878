//! Gives a crate this zmcp's copy of the plugin API, which is in no registry.
//!
//! The copy is in `.zmcp`, at the root of the crate's workspace, and git ignores it. So a crate has no
//! dependency that a stranger could publish, and it always builds against the zmcp that adds it.

mod lock_file;
mod manifest;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use toml_edit::{
    DocumentMut, Item,
    visit_mut::{self, VisitMut},
};
use zmcp_client::terminal;
use zmcp_common::{digest, os};

pub use self::lock_file::seed_lock_file;
use self::manifest::standalone;
use super::workspace::{Workspace, read_manifest, save_manifest};

pub const FOLDER: &str = ".zmcp";
const API: &str = ".zmcp/plugin-api";

/// The API's files and the workspace's own, by their paths in this repository. See `build.rs`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

/// cargo would compile the API again for each copy that is newer than the last build. So every file has this
/// date, in 2001, and a hash in the API's version tells cargo when the files are different.
const FILE_DATE: Duration = Duration::from_secs(1_000_000_000);

/// Whether a cargo package id is that of a project's copy of the API, or of its macros.
pub fn is_api_package(id: &str) -> bool {
    id.contains(&format!("/{API}"))
}

/// Returns the value of `zmcp-plugin-api` in the manifest of a crate whose workspace is at `root`.
pub fn dependency(folder: &Path, root: &Path) -> String {
    match FILES {
        [] => concat!('"', env!("CARGO_PKG_VERSION"), '"').to_owned(),
        _ => format!("{{ path = \"{}\" }}", path_from(folder, root)),
    }
}

fn path_from(folder: &Path, root: &Path) -> String {
    let depth = folder
        .strip_prefix(root)
        .map_or(0, |within| within.components().count());
    "../".repeat(depth) + API
}

/// Writes the API where the crates of this folder's workspace look for it. Returns whether any does.
pub fn provide_for(folder: &Path) -> Result<bool> {
    let folder = os::real_path(folder);
    let (mut crates, mut root) = (vec![folder.clone()], folder);
    if let Some(workspace) = Workspace::of(&root) {
        crates.extend(workspace.members());
        root = workspace.root;
        crates.push(root.clone());
    }
    let mut users = Vec::new();
    for folder in BTreeSet::from_iter(crates.iter().map(|own| os::real_path(own))) {
        let (Some(mut manifest), mut paths) = (read_manifest(&folder), ApiPaths::default()) else {
            continue;
        };
        paths.visit_document_mut(&mut manifest);
        let owners = paths
            .found
            .iter()
            .map(|owner| os::real_path(&folder.join(owner)));
        users.extend(owners.map(|owner| (folder.clone(), manifest.clone(), owner)));
    }
    let Some((.., first)) = users.first() else {
        return Ok(false);
    };
    if first.starts_with(&root) && users.iter().all(|(.., owner)| owner == first) {
        return write(first).map(|()| true);
    }
    // cargo refuses a workspace with two copies, as when two crates are moved into one. And a crate
    // that has left its workspace still points out of its own folder.
    for (folder, mut manifest, _) in users
        .into_iter()
        .filter(|(folder, _, owner)| *owner != root && folder.starts_with(&root))
    {
        let mut paths = ApiPaths {
            replacement: Some(path_from(&folder, &root)),
            ..ApiPaths::default()
        };
        paths.visit_document_mut(&mut manifest);
        let file = save_manifest(&folder, &manifest)?;
        terminal::print_to_stderr(&format!(
            "zmcp: {} now takes the plugin API from its workspace's root",
            file.display()
        ));
    }
    write(&root).map(|()| true)
}

/// Visits each `path` of a manifest that leads to a copy of the API.
#[derive(Default)]
struct ApiPaths {
    /// The folder that holds `.zmcp`, for each.
    found: Vec<PathBuf>,
    replacement: Option<String>,
}

impl VisitMut for ApiPaths {
    fn visit_table_like_kv_mut(&mut self, key: toml_edit::KeyMut<'_>, item: &mut Item) {
        if let Some(path) = item.as_value_mut().filter(|_| key.get() == "path")
            && let Some(owner) = path.as_str().and_then(|path| path.strip_suffix(API))
        {
            self.found.push(owner.into());
            if let Some(replacement) = &self.replacement {
                let decor = path.decor().clone();
                *path = replacement.into();
                *path.decor_mut() = decor;
            }
        }
        visit_mut::visit_table_like_kv_mut(self, key, item);
    }
}

/// Writes `.zmcp` in `root`, unless it is up to date.
pub fn write(root: &Path) -> Result<()> {
    let (folder, files) = (root.join(FOLDER), files()?);
    let is_current = |(path, text): &(&str, String)| {
        fs::read(folder.join(path)).is_ok_and(|old| old == text.as_bytes())
    };
    if files.iter().all(is_current) {
        return Ok(());
    }
    let _ = fs::remove_dir_all(root.join(API));
    let write = |(path, text): &(&str, String)| -> io::Result<()> {
        let path = folder.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        let mut file = File::create(path)?;
        file.write_all(text.as_bytes())?;
        file.set_modified(SystemTime::UNIX_EPOCH + FILE_DATE)
    };
    (files.iter().try_for_each(write)).with_context(|| format!("cannot write {}", folder.display()))
}

fn files() -> Result<Vec<(&'static str, String)>> {
    let Some(workspace) = embedded("Cargo.toml") else {
        return Ok(Vec::new());
    };
    let workspace: DocumentMut = workspace.parse()?;
    let sources = || FILES.iter().filter(|(path, _)| !path.starts_with("Cargo."));
    let hash = digest(
        sources()
            .map(|(_, text)| *text)
            .collect::<String>()
            .as_bytes(),
    );
    let mut files = vec![(".gitignore", "*\n".to_owned())];
    for &(path, text) in sources() {
        files.push(match path.ends_with("Cargo.toml") {
            true => (
                path,
                standalone(text.parse()?, &workspace["workspace"], &hash[..8]),
            ),
            false => (path, text.to_owned()),
        });
    }
    Ok(files)
}

fn embedded(wanted: &str) -> Option<&'static str> {
    FILES
        .iter()
        .find_map(|&(path, text)| (path == wanted).then_some(text))
}
