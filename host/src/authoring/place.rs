//! Puts a library or a script into the plugin folder, or takes one out.

use std::{
    env::consts::{DLL_PREFIX, DLL_SUFFIX},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::NamedTempFile;
use zmcp_backends::{
    plugins::{self, Kind},
    process::Workers,
};
use zmcp_common::limits::Buffers;
use zmcp_config::Config;

/// A copy of a plugin's file, which replaces nothing until it is placed.
pub struct Staged {
    pub name: String,
    kind: Kind,
    source: PathBuf,
    copy: NamedTempFile,
    destination: PathBuf,
}

impl Staged {
    pub fn new(source: &Path, chosen_name: Option<&str>, config: &Config) -> Result<Self> {
        let (own_name, kind) = plugins::name_of(source).with_context(|| {
            format!(
                "{} is not a plugin: its name must end in {DLL_SUFFIX}, .py, .js, .mjs or .ts",
                source.display()
            )
        })?;
        let name = chosen_name.map_or(own_name, str::to_owned);
        ensure!(
            !config.upstreams.contains_key(&name),
            "there is already an upstream named `{name}`; choose another --name"
        );
        let usual_folder =
            (config.folders.plugins.first()).context("the config lists no plugin folder")?;
        let file_name = match (chosen_name, kind) {
            (None, _) => source.file_name().unwrap_or_default().into(),
            (Some(name), Kind::Library) => PathBuf::from(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")),
            (Some(name), Kind::Script(_)) => {
                Path::new(name).with_extension(source.extension().unwrap_or_default())
            }
        };
        let existing = installed(config)
            .into_iter()
            .find(|(other, _)| *other == name);
        let destination = existing.map_or_else(|| usual_folder.join(file_name), |(_, path)| path);
        ensure!(
            plugins::name_of(&destination).is_some_and(|(_, other)| other == kind),
            "{} is already the plugin `{name}`; remove it, or choose another --name",
            destination.display()
        );
        let copy = stage_copy(source, &destination)?;
        Ok(Self {
            name,
            kind,
            source: source.to_owned(),
            copy,
            destination,
        })
    }

    /// Checks that it loads. For a script, that installs its packages.
    pub async fn verify(&self, config: &Config) -> Result<()> {
        let (mut workers, _announcements) =
            Workers::new(config, Buffers::new(config.limits.buffered_size));
        workers.shows_progress = true;
        let verified =
            plugins::verify(&self.name, self.kind, self.copy.path(), config, &workers).await;
        workers.stop().await;
        let source = self.source.to_string_lossy();
        verified.map_err(|reason| {
            let reason = reason.replace(&*self.copy.path().to_string_lossy(), &source);
            anyhow!("{source} was not added: {reason}")
        })
    }

    /// Returns the file's new path.
    pub fn place(self) -> Result<PathBuf> {
        // Replacing the file with identical bytes would only make a running plugin lose its state.
        if fs::read(&self.destination).ok() != Some(fs::read(self.copy.path())?) {
            self.copy.as_file().sync_all()?;
            self.copy.persist(&self.destination)?;
        }
        Ok(self.destination)
    }
}

/// Copies a plugin to a hidden file, so that a running server ignores it. That is in the destination's
/// folder, so that the rename is atomic.
pub(super) fn stage_copy(source: &Path, destination: &Path) -> Result<NamedTempFile> {
    let folder = destination.parent().unwrap_or(destination);
    let copy = fs::create_dir_all(folder).and_then(|()| {
        tempfile::Builder::new()
            .prefix(".adding-")
            .tempfile_in(folder)
    });
    let copy = copy.with_context(|| format!("cannot write to {}", folder.display()))?;
    fs::copy(source, copy.path()).with_context(|| format!("cannot copy {}", source.display()))?;
    Ok(copy)
}

/// Returns the plugin's name and the files that were removed.
pub fn remove(wanted: &str, config: &Config) -> Result<(String, Vec<PathBuf>)> {
    let all = installed(config);
    // cargo turns a crate's hyphens into underscores.
    let spellings = [
        Some(wanted.to_owned()),
        Some(wanted.replace('-', "_")),
        plugins::name_of(wanted.as_ref()).map(|(name, _)| name),
    ];
    let Some(name) = spellings
        .into_iter()
        .flatten()
        .find(|name| all.iter().any(|(other, _)| other == name))
    else {
        bail!(
            "there is no plugin `{wanted}`; there are {:?}",
            all.iter()
                .map(|(name, _)| name)
                .chain(config.upstreams.keys())
                .collect::<Vec<_>>()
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

/// Returns the name and path of every plugin, including disabled and broken ones.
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
        .filter_map(|path| Some((plugins::name_of(&path)?.0, path)))
        .collect()
}
