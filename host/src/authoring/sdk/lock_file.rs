//! The first `Cargo.lock` of a new crate.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Table};

use super::embedded;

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
