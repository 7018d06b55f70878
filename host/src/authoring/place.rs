//! Puts a library into the plugin folder, or takes one out.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use zmcp_backends::library;
use zmcp_config::Config;

/// Installs a library and returns its new path. A library that fails to load replaces nothing.
pub async fn add(library: &Path, config: &Config) -> Result<PathBuf> {
    let name = library::name_of(library).with_context(|| {
        format!(
            "{} is not a library: its name must end in {}",
            library.display(),
            std::env::consts::DLL_SUFFIX
        )
    })?;
    let usual_folder = config
        .folders
        .plugins
        .first()
        .context("the config lists no plugin folder")?;
    let destination = installed(config)
        .into_iter()
        .find(|(other, _)| *other == name)
        .map(|(_, path)| path);
    let destination =
        destination.unwrap_or_else(|| usual_folder.join(library.file_name().unwrap_or_default()));
    let folder = destination.parent().unwrap_or(usual_folder);
    // Stage the copy as a hidden file, so that a running server ignores it, and in the destination
    // folder, so that the rename is atomic.
    let staged = fs::create_dir_all(folder).and_then(|()| {
        tempfile::Builder::new()
            .prefix(".adding-")
            .tempfile_in(folder)
    });
    let staged = staged.with_context(|| format!("cannot write to {}", folder.display()))?;
    fs::copy(library, staged.path())
        .with_context(|| format!("cannot copy {}", library.display()))?;
    library::verify(&name, staged.path(), config)
        .await
        .map_err(|reason| anyhow!("{} was not added: {reason}", library.display()))?;
    // Replacing the file with identical bytes would only make a running plugin lose its state.
    if fs::read(&destination).ok() != Some(fs::read(staged.path())?) {
        staged.as_file().sync_all()?;
        staged.persist(&destination)?;
    }
    Ok(destination)
}

/// Returns the plugin's name and the files that were removed.
pub fn remove(wanted: &str, config: &Config) -> Result<(String, Vec<PathBuf>)> {
    let all = installed(config);
    // cargo turns a crate's hyphens into underscores.
    let spellings = [
        Some(wanted.to_owned()),
        Some(wanted.replace('-', "_")),
        library::name_of(wanted.as_ref()),
    ];
    let Some(name) = spellings
        .into_iter()
        .flatten()
        .find(|name| all.iter().any(|(other, _)| other == name))
    else {
        bail!(
            "there is no plugin `{wanted}`; there are {:?}",
            all.iter().map(|(name, _)| name).collect::<Vec<_>>()
        );
    };
    let files: Vec<PathBuf> = all
        .into_iter()
        .filter(|(other, _)| *other == name)
        .map(|(_, path)| path)
        .collect();
    files.iter().try_for_each(|file| {
        fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))
    })?;
    Ok((name, files))
}

/// Returns the name and path of every plugin library, including disabled and broken ones.
fn installed(config: &Config) -> Vec<(String, PathBuf)> {
    let paths = config
        .folders
        .plugins
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths
        .filter(|path| !path.is_dir() && !zmcp_plugin_api::files::is_hidden(path))
        .filter_map(|path| Some((library::name_of(&path)?, path)))
        .collect()
}
