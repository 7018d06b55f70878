//! Installs packages with npm.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;

use super::{
    Package, Requirements,
    environment::Contents,
    runtime::{self, Node},
    tool,
};

pub async fn install(folder: &Path, wanted: &Requirements, node: &Node) -> Result<()> {
    for spec in &wanted.packages {
        let is_in_registry =
            Package::parse(&format!("npm:{spec}")).is_some_and(|package| package.is_ok());
        // npm builds a folder or a repository by running its scripts, whatever it is told.
        ensure!(
            is_in_registry || spec.ends_with(".tgz") || wanted.installer.allow_scripts,
            "`{spec}` is not NAME or NAME@VERSION; a folder or a repository takes `allow_scripts`"
        );
    }
    let mut npm = npm(folder, wanted, node).await?;
    let manifest = folder.join("package.json");
    zmcp_common::os::blocking(|| fs::write(manifest, "{}")).await?;
    npm.args(["install", "--prefix"]).arg(folder).args([
        "--global=false",
        "--no-audit",
        "--no-fund",
        "--no-update-notifier",
        "--loglevel=error",
    ]);
    if wanted.installer.allow_scripts {
        npm.arg("--ignore-scripts=false");
    } else {
        // The last two stop the scripts of a repository or a folder that another package depends on.
        npm.args(["--ignore-scripts", "--git=false", "--script-shell=false"]);
    }
    npm.arg("--").args(&wanted.packages);
    tool::run(npm).await.map(drop)
}

/// Returns the folder in which npx has one for each package that it has run.
pub async fn npx_cache(folder: &Path, wanted: &Requirements, node: &Node) -> Result<PathBuf> {
    let mut npm = npm(folder, wanted, node).await?;
    npm.args(["config", "get", "cache"]);
    Ok(Path::new(tool::run(npm).await?.trim()).join("_npx"))
}

async fn npm(folder: &Path, wanted: &Requirements, node: &Node) -> Result<Command> {
    let npm = runtime::package_manager("npm", node.executable.parent()).await;
    let mut npm = npm
        .context("it needs npm, which was not found; it comes with Node from https://nodejs.org")?;
    npm.current_dir(folder).envs(&wanted.installer.variables);
    Ok(npm)
}

/// Blocks.
pub fn inspect(folder: &Path, package: &Package) -> Result<Contents> {
    let own = Path::new("node_modules").join(&package.name);
    let manifest = fs::read(folder.join(&own).join("package.json"))?;
    let manifest: Value =
        serde_json::from_str(&zmcp_common::text::decode(&manifest).unwrap_or_default())?;
    let programs: BTreeMap<String, String> = match &manifest["bin"] {
        Value::String(only) => [(package.short_name().to_owned(), only.clone())].into(),
        named => serde_json::from_value(named.clone()).unwrap_or_default(),
    };
    Ok(Contents {
        version: manifest["version"].as_str().unwrap_or_default().to_owned(),
        programs: (programs
            .into_iter()
            .map(|(name, file)| (name, own.join(file))))
        .collect(),
    })
}
