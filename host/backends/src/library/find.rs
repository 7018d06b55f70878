//! Finds the libraries in the plugin folders.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use zmcp_common::{
    os::Fingerprint,
    problem::{Problem, Scan},
};
use zmcp_config::Config;
use zmcp_plugin_api::files::is_hidden;

#[derive(Clone, PartialEq)]
pub struct Candidate {
    pub name: String,
    pub path: PathBuf,
    pub fingerprint: Fingerprint,
}

/// Returns the libraries, ordered by folder and then by name. Calls `on_link` for each symlink,
/// even a broken one. Blocks.
pub fn find(config: &Config, on_link: &dyn Fn(&Path)) -> Scan<Candidate> {
    let mut scan = Scan::default();
    for folder in &config.folders.plugins {
        let mut paths: Vec<PathBuf> = match fs::read_dir(folder) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => {
                scan.add(Err(Problem::new(
                    folder,
                    format!("cannot list it: {error}"),
                )));
                continue;
            }
        };
        // Sort by stem: sorting by the whole name would put `libexec (1).so` before `libexec.so`.
        paths.sort_by(|one, other| (one.file_stem(), one).cmp(&(other.file_stem(), other)));
        // A hidden file is often a copy in progress, and a folder is often a plugin's source.
        for path in paths
            .into_iter()
            .filter(|path| !is_hidden(path) && !path.is_dir())
        {
            if path.is_symlink() {
                on_link(&path);
            }
            scan.add(candidate(path));
        }
    }
    scan.problems.extend(missing_plugins(config, &scan.entries));
    scan
}

fn candidate(path: PathBuf) -> Result<Candidate, Problem> {
    let Some(name) = name_of(&path) else {
        return Err(Problem::new(
            path,
            format!(
                "skipped: a plugin's file ends in {}",
                std::env::consts::DLL_SUFFIX
            ),
        ));
    };
    match fs::metadata(&path) {
        Ok(metadata) if metadata.is_file() => Ok(Candidate {
            name,
            path,
            fingerprint: Fingerprint::of(&metadata),
        }),
        _ => Err(Problem::new(
            path,
            "skipped: it is a broken link or a special file",
        )),
    }
}

/// `libknowledge.so` and `knowledge.dll` are both `knowledge`.
pub fn name_of(path: &Path) -> Option<String> {
    let stem = path.file_stem()?.to_str()?;
    let name = match path.extension()?.to_ascii_lowercase().to_str()? {
        "so" | "dylib" => stem.strip_prefix("lib").unwrap_or(stem),
        "dll" => stem,
        _ => return None,
    };
    // The name is used as a folder name, so it cannot be empty or `..`.
    Some(
        if name.is_empty() || name.starts_with('.') {
            stem
        } else {
            name
        }
        .to_owned(),
    )
}

/// Reports plugin names in the config or `--only` that match no library. A typo would otherwise
/// silently leave a plugin running without its settings.
fn missing_plugins(config: &Config, candidates: &[Candidate]) -> Vec<Problem> {
    let configured = config
        .plugins
        .keys()
        .map(|name| (name, format!("[plugins.{name}]"), &config.file));
    let chosen = config
        .only
        .iter()
        .map(|name| (name, format!("--only {name}"), &config.places.home));
    let found: Vec<&str> = candidates
        .iter()
        .map(|candidate| candidate.name.as_str())
        .collect();
    configured
        .chain(chosen)
        .filter(|(name, ..)| !found.contains(&name.as_str()))
        .map(|(_, mention, path)| {
            Problem::new(
                path,
                format!("`{mention}` names no plugin; there are {found:?}"),
            )
        })
        .collect()
}
