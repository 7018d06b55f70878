//! Finds a client's config file among the places where it may be.

use std::{env, fs, path::PathBuf};

use directories::BaseDirs;
use zmcp_config::from_env;

/// A path whose first part is one of these. It does not apply where that part has no value.
///
/// | Part | Value |
/// |---|---|
/// | `~` | The user's home |
/// | `$NAME` | That variable |
/// | `CONFIG` | The system's folder for settings |
/// | `XDG` | `$XDG_CONFIG_HOME` or `~/.config`, on every system |
/// | `LOCAL`, `ROAMING` | `%LOCALAPPDATA%` and `%APPDATA%`, only on Windows |
///
/// A later part may end in `*`, and then matches names in either case.
pub enum Location {
    At(&'static str),
    IfExists(&'static str),
    IfFolderExists(&'static str),
}

/// Returns the first that applies.
pub fn choose(locations: &[Location]) -> Option<PathBuf> {
    locations.iter().find_map(|location| match location {
        Location::At(pattern) => expand(pattern).pop(),
        Location::IfExists(pattern) => expand(pattern).into_iter().find(|file| file.exists()),
        Location::IfFolderExists(pattern) => (expand(pattern).into_iter())
            .find(|file| file.parent().is_some_and(|folder| folder.is_dir())),
    })
}

fn expand(pattern: &str) -> Vec<PathBuf> {
    let mut parts = pattern.split('/');
    let roots = Vec::from_iter(parts.next().and_then(root));
    parts.fold(roots, |folders, part| {
        (folders.into_iter())
            .flat_map(|folder| entries(folder, part))
            .collect()
    })
}

fn root(part: &str) -> Option<PathBuf> {
    match part {
        "~" => env::home_dir(),
        "CONFIG" => root("ROAMING").or_else(|| Some(BaseDirs::new()?.config_dir().to_owned())),
        "XDG" => (from_env("XDG_CONFIG_HOME").filter(|folder| folder.is_absolute()))
            .or_else(|| Some(env::home_dir()?.join(".config"))),
        "LOCAL" if cfg!(windows) => from_env("LOCALAPPDATA"),
        "ROAMING" if cfg!(windows) => from_env("APPDATA"),
        _ => from_env(part.strip_prefix('$')?),
    }
}

fn entries(folder: PathBuf, part: &str) -> Vec<PathBuf> {
    let Some(start) = part.strip_suffix('*').map(str::to_lowercase) else {
        return vec![folder.join(part)];
    };
    let mut found: Vec<PathBuf> = (fs::read_dir(folder).into_iter().flatten().flatten())
        .filter(|entry| (entry.file_name().to_string_lossy().to_lowercase()).starts_with(&start))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}
