//! Finds zmcp's own folders, and resolves the paths that users write.

use std::{
    env, io,
    path::{self, Path, PathBuf},
};

use anyhow::Context;
use directories::ProjectDirs;

use super::SecretStore;

#[derive(Clone, Debug, PartialEq)]
pub struct Places {
    /// Holds `plugins/`, `prompts/`, `resources/`, `skills/` and `zmcp.toml`.
    pub home: PathBuf,
    /// Holds a folder for each plugin's data.
    pub data: PathBuf,
    /// Holds the packages of script plugins and upstreams. It is not in the cache, because they must
    /// start without a network, and some keep data among their own files.
    pub environments: PathBuf,
    /// Holds only files that can be regenerated.
    pub cache: PathBuf,
    /// Holds the command history of `repl` and `chat`.
    pub history: PathBuf,
    /// It is not in the home, which may be a git checkout.
    pub secrets: SecretStore,
}

impl Places {
    pub fn find() -> anyhow::Result<Self> {
        let (data, cache) =
            platform_folders().context("cannot find this user's home folder; set HOME")?;
        let home = from_env("ZMCP_HOME").unwrap_or_else(|| data.clone());
        Ok(Self {
            home: absolute(&home)?,
            data: data.join("data"),
            environments: data.join(".environments"),
            history: data.join(".history"),
            secrets: SecretStore::in_folder(data.join(".secrets")),
            cache,
        })
    }

    /// Returns the default home, which is used if `ZMCP_HOME` is not set.
    pub fn platform_home() -> Option<PathBuf> {
        Some(platform_folders()?.0)
    }

    pub(super) fn default_config(&self) -> PathBuf {
        self.home.join("zmcp.toml")
    }
}

/// Returns zmcp's data folder and its cache folder.
fn platform_folders() -> Option<(PathBuf, PathBuf)> {
    // On Windows, `ProjectDirs` has these same paths, but ignores the variables.
    if cfg!(windows)
        && let Some((roaming, local)) = from_env("APPDATA").zip(from_env("LOCALAPPDATA"))
    {
        return Some((roaming.join(r"zmcp\data"), local.join(r"zmcp\cache")));
    }
    let folders = ProjectDirs::from("", "", "zmcp")?;
    Some((folders.data_dir().into(), folders.cache_dir().into()))
}

/// An empty variable counts as unset.
pub fn from_env(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Resolves a path from the command line or the environment.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    path::absolute(expand_tilde(path))
}

/// Resolves a path that is written in `file`, relative to the folder of that file.
pub fn relative_to_file(file: &Path, path: &Path) -> PathBuf {
    file.parent().unwrap_or(file).join(expand_tilde(path))
}

/// Expands a leading `~`. A desktop client passes arguments without a shell, which would do this.
pub fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        // A trailing slash marks a folder, so restore it after `strip_prefix` has dropped it.
        (Ok(rest), Some(home)) if path.to_string_lossy().ends_with(path::is_separator) => {
            home.join(rest).join("")
        }
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
