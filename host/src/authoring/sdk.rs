//! Gives a crate this zmcp's copy of the plugin API, which is in no registry.
//!
//! The copy is in `.zmcp`, at the root of the crate's workspace, and git ignores it. So a crate has no
//! dependency that a stranger could publish, and it always builds against the zmcp that adds it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use toml_edit::{
    DocumentMut, InlineTable, Item, Table, TableLike, Value, value,
    visit_mut::{self, VisitMut},
};
use zmcp_client::terminal;
use zmcp_common::{digest, os};

use super::workspace::{Workspace, read_manifest, save_manifest};

pub const FOLDER: &str = ".zmcp";
const API: &str = ".zmcp/plugin-api";

/// The API's files and the workspace's own, by their paths in this repository. See `build.rs`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

/// cargo would compile the API again for each copy that is newer than the last build. So every file has this
/// date, in 2001, and a hash in the API's version tells cargo when the files are different.
const FILE_DATE: Duration = Duration::from_secs(1_000_000_000);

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

/// Fills in what one of the API's manifests inherits from zmcp's workspace.
fn standalone(mut manifest: DocumentMut, workspace: &Item, hash: &str) -> String {
    manifest.remove("lints");
    manifest["lib"].or_insert(Item::Table(Table::new()));
    manifest["lib"]["test"] = value(false);
    manifest["lib"]["doctest"] = value(false);
    for section in ["package", "dependencies"] {
        let entries = manifest[section]
            .as_table_mut()
            .into_iter()
            .flat_map(Table::iter_mut);
        for (key, item) in entries.filter(|(_, item)| item.get("workspace").is_some()) {
            let inherited = &workspace[section][key.get()];
            *item = match (section, inherited.as_str(), item.as_table_like()) {
                ("package", Some(version), _) if key == "version" => {
                    value(format!("{version}+{hash}"))
                }
                ("dependencies", _, Some(own)) => value(merged_dependency(inherited, own)),
                _ => inherited.clone(),
            };
        }
    }
    manifest.to_string()
}

fn merged_dependency(inherited: &Item, own: &dyn TableLike) -> InlineTable {
    let mut merged = match inherited.as_str() {
        Some(version) => InlineTable::from_iter([("version", version)]),
        None => inherited.as_inline_table().cloned().unwrap_or_default(),
    };
    if let Some(path) = merged.get("path").and_then(Value::as_str) {
        merged = InlineTable::from_iter([("path", path.trim_start_matches("plugin-api/"))]);
    }
    for (key, item) in own.iter().filter(|(key, _)| *key != "workspace") {
        match (merged.get_mut(key), item.as_value()) {
            (Some(Value::Array(features)), Some(Value::Array(more))) => {
                features.extend(more.iter().cloned())
            }
            (_, Some(own)) => _ = merged.insert(key, own.clone()),
            _ => {}
        }
    }
    merged.fmt();
    merged
}

/// Starts a new `Cargo.lock` with zmcp's own versions of the API's dependencies. Plugins that are made weeks
/// apart can then share their compiled dependencies.
pub fn seed_lock_file(root: &Path) -> Result<()> {
    let file = root.join("Cargo.lock");
    let Some(text) = embedded("Cargo.lock").filter(|_| !file.exists()) else {
        return Ok(());
    };
    let mut lock: DocumentMut = text.parse()?;
    let packages = lock["package"]
        .as_array_of_tables_mut()
        .context("zmcp's Cargo.lock is damaged")?;
    // A dependency is written as its name, followed by its version only if the lock has several.
    let is_among = |package: &Table, needed: &BTreeSet<String>| {
        let [name, version] =
            ["name", "version"].map(|key| package[key].as_str().unwrap_or_default());
        needed.contains(name) || needed.contains(&format!("{name} {version}"))
    };
    let (mut needed, mut count) = (BTreeSet::from(["zmcp-plugin-api".to_owned()]), 0);
    while std::mem::replace(&mut count, needed.len()) < needed.len() {
        let lists = packages.iter().filter(|package| is_among(package, &needed));
        let lists =
            Vec::from_iter(lists.filter_map(|package| package.get("dependencies")?.as_array()));
        needed.extend(
            lists
                .into_iter()
                .flatten()
                .filter_map(|name| name.as_str().map(str::to_owned)),
        );
    }
    packages.retain(|package| package.contains_key("source") && is_among(package, &needed));
    fs::write(&file, lock.to_string()).with_context(|| format!("cannot write {}", file.display()))
}

fn embedded(wanted: &str) -> Option<&'static str> {
    FILES
        .iter()
        .find_map(|&(path, text)| (path == wanted).then_some(text))
}
