//! Puts a library or a script into the plugin folder, or takes one out.

use std::{
    env::consts::DLL_SUFFIX,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::NamedTempFile;
use zmcp_backends::{
    plugins::{self, Declaration, Kind},
    process::Workers,
};
use zmcp_client::terminal;
use zmcp_config::Config;

use super::{Fetched, Origin, Source, bundled::library_file};

/// A copy of a plugin's file, which replaces nothing until it is placed.
pub struct Staged {
    pub name: String,
    pub kind: Kind,
    pub declaration: Declaration,
    /// The files that it replaces. There are several only if some have a version in their names.
    pub earlier: Vec<PathBuf>,
    pub source: Source,
    commit: Option<String>,
    copy: NamedTempFile,
    destination: PathBuf,
}

impl Staged {
    /// `file` was built from `fetched`. A library is loaded with no grants, and a script is not run.
    pub async fn new(
        file: &Path,
        fetched: &Fetched,
        chosen_name: Option<&str>,
        config: &Config,
        workers: &Workers,
    ) -> Result<Self> {
        let (file_name, kind) = plugins::name_in_config(file, config).with_context(|| {
            format!(
                "{} is not a plugin: its name must end in {DLL_SUFFIX}, .py, .js, .mjs or .ts",
                file.display()
            )
        })?;
        let provisional = chosen_name.unwrap_or(&file_name);
        let mut copy = stage_copy(file, &place_for(provisional, file, kind, config)?.0)?;
        let source = &fetched.source;
        let declaration = Declaration::read(provisional, kind, copy.path(), config, workers).await;
        let declaration =
            declaration.map_err(|reason| anyhow!("{source} was not added: {reason}"))?;
        let name = chosen_name
            .or(declaration.name())
            .unwrap_or(&file_name)
            .to_owned();
        // The name is that of a file and of a folder.
        ensure!(
            name == provisional || is_plain_name(&name),
            "{source} was not added: the `name` in its spec may have only A-Z, a-z, 0-9, `_` and `-`"
        );
        ensure!(
            !config.upstreams.contains_key(&name),
            "there is already an upstream named `{name}`; choose another --name"
        );
        let (destination, earlier) = place_for(&name, file, kind, config)?;
        // A plugin gets the data, the settings and the grants of its name, so it may not take one unnoticed.
        let rest = provisional
            .replace('-', "_")
            .strip_prefix(&name.replace('-', "_"))
            .map(str::len);
        let shows_name = rest.is_some_and(|rest| {
            !provisional[provisional.len() - rest..]
                .starts_with(|c: char| c.is_alphanumeric() || c == '_')
        });
        if !shows_name {
            let origin = earlier
                .first()
                .and_then(|earlier| Origin::of(&name, earlier));
            let is_in_use = !earlier.is_empty()
                || config.mentions_plugin(&name)
                || config.data_dir(&name).exists();
            ensure!(
                !is_in_use || origin.is_some_and(|origin| origin.source == *source),
                "{source} calls itself `{name}`, and would get that plugin's data and config; add it with `--name {name}` if you mean that, or with another --name"
            );
        }
        if copy.path().parent() != destination.parent() {
            copy = stage_copy(copy.path(), &destination)?;
        }
        Ok(Self {
            name,
            kind,
            declaration,
            earlier,
            source: source.clone(),
            commit: fetched.commit.clone(),
            copy,
            destination,
        })
    }

    /// Installs a script's packages, and checks that it starts.
    pub async fn try_out(&self, config: &Config, workers: &Workers) -> Result<()> {
        let Kind::Script(language) = self.kind else {
            return Ok(());
        };
        let verified =
            plugins::verify_script(&self.name, language, self.copy.path(), config, workers).await;
        verified.map_err(|reason| {
            let source = self.source.to_string();
            let reason = reason.replace(&*self.copy.path().to_string_lossy(), &source);
            anyhow!("{source} was not added: {reason}")
        })
    }

    /// Whether the plugin's file has these contents already.
    pub fn is_in_place(&self) -> bool {
        fs::read(&self.destination)
            .is_ok_and(|old| fs::read(self.copy.path()).is_ok_and(|new| new == old))
    }

    /// Returns the file's new path.
    pub fn place(self) -> Result<PathBuf> {
        let (destination, contents) = (&self.destination, fs::read(self.copy.path())?);
        // Replacing the file with identical bytes would only make a running plugin lose its state.
        if !self.is_in_place() {
            self.copy.as_file().sync_all()?;
            self.copy.persist(destination)?;
        }
        if let Err(error) =
            Origin::record(destination, &contents, &self.source, self.commit.as_deref())
        {
            terminal::print_to_stderr(&format!(
                "warning: `update` will not know this plugin: {error:#}"
            ));
        }
        // Another file would be served if its version were the higher one.
        for file in self.earlier.iter().filter(|file| *file != destination) {
            remove_file(file)?;
            terminal::print_line(terminal::safe(&format!("Removed {}", file.display())))?;
        }
        Ok(self.destination)
    }
}

/// Returns the path for a plugin of this name, and the files that are that plugin now.
fn place_for(
    name: &str,
    file: &Path,
    kind: Kind,
    config: &Config,
) -> Result<(PathBuf, Vec<PathBuf>)> {
    let usual_folder =
        (config.folders.plugins.first()).context("the config lists no plugin folder")?;
    let file_name = match kind {
        Kind::Library => PathBuf::from(library_file(name)),
        Kind::Script(_) => {
            Path::new(name).with_added_extension(file.extension().unwrap_or_default())
        }
    };
    let mut earlier = files_of(name, config);
    let Some(first) = earlier.first().cloned() else {
        return Ok((usual_folder.join(file_name), earlier));
    };
    let name_if_alike = |file: &Path| {
        plugins::name_of(file)
            .filter(|(_, other)| *other == kind)
            .map(|(whole, _)| whole)
    };
    let destination = match name_if_alike(&first) {
        Some(whole) if whole == name => first.clone(),
        Some(_) => first.with_file_name(file_name),
        None => bail!(
            "{} is already the plugin `{name}`; remove it, or choose another --name",
            first.display()
        ),
    };
    earlier.retain(|file| {
        *file == first
            || file.parent() == first.parent()
                && name_if_alike(file).is_some_and(|whole| whole != name)
    });
    Ok((destination, earlier))
}

pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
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

/// Returns the files that were removed.
pub fn remove(name: &str, config: &Config) -> Result<Vec<PathBuf>> {
    let files = files_of(name, config);
    files.iter().try_for_each(|file| remove_file(file))?;
    Ok(files)
}

fn remove_file(file: &Path) -> Result<()> {
    fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))?;
    Origin::forget(file);
    Ok(())
}

/// Returns the name of the plugin or the upstream that the user means by `wanted`.
pub fn installed_name(wanted: &str, config: &Config) -> Result<String> {
    let plugins = installed(config).into_iter().map(|(name, _)| name);
    let all: Vec<String> = plugins.chain(config.upstreams.keys().cloned()).collect();
    // cargo turns a crate's hyphens into underscores.
    let spellings = [
        Some(wanted.to_owned()),
        Some(wanted.replace('-', "_")),
        plugins::name_in_config(wanted.as_ref(), config).map(|(name, _)| name),
    ];
    (spellings
        .into_iter()
        .flatten()
        .find(|name| all.contains(name)))
    .with_context(|| format!("there is no plugin `{wanted}`; there are {all:?}"))
}

/// Returns the name and path of every plugin, including disabled and broken ones.
pub fn installed(config: &Config) -> Vec<(String, PathBuf)> {
    (config.folders.plugins.iter())
        .flat_map(|folder| plugins::files_in(folder).unwrap_or_default())
        .filter_map(|path| Some((plugins::name_in_config(&path, config)?.0, path)))
        .collect()
}

pub fn files_of(name: &str, config: &Config) -> Vec<PathBuf> {
    (installed(config).into_iter())
        .filter_map(|(other, file)| (other == name).then_some(file))
        .collect()
}
