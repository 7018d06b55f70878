//! Finds the libraries and scripts in the plugin folders.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use zmcp_common::{
    os::Fingerprint,
    problem::{Problem, Scan},
};
use zmcp_config::Config;
use zmcp_plugin_api::files::is_hidden;

#[derive(Clone, PartialEq)]
pub struct Candidate {
    pub name: String,
    pub kind: Kind,
    pub path: PathBuf,
    pub fingerprint: Fingerprint,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Library,
    Script(Language),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    /// Node decides by its syntax whether it is an ES module.
    JavaScript,
    JavaScriptModule,
    TypeScript,
}

impl Kind {
    pub fn is_script(self) -> bool {
        self != Self::Library
    }
}

impl Language {
    /// The extension that makes its interpreter read a file in the right way.
    pub fn extension_to_run(self) -> &'static str {
        match self {
            Self::Python => "py",
            Self::JavaScript => "js",
            Self::JavaScriptModule => "mjs",
            Self::TypeScript => "mts",
        }
    }
}

/// Returns the plugins, ordered by folder and then by name. Calls `on_link` for each symlink,
/// even a broken one. Blocks.
pub fn find(config: &Config, on_link: &dyn Fn(&Path)) -> Scan<Candidate> {
    let mut scan = Scan::default();
    for folder in &config.folders.plugins {
        let paths = match files_in(folder) {
            Ok(paths) => paths,
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => {
                scan.add(Err(Problem::new(
                    folder,
                    format!("cannot list it: {error}"),
                )));
                continue;
            }
        };
        for path in paths {
            if path.is_symlink() {
                on_link(&path);
            }
            scan.add(candidate(path, config));
        }
    }
    scan.problems.extend(missing_plugins(config, &scan.entries));
    scan
}

/// Returns the files of a folder that may be plugins, in the order of their precedence. Blocks.
pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    // A hidden file is often a copy in progress, and a folder is often a plugin's source.
    let mut paths: Vec<PathBuf> = (fs::read_dir(folder)?.flatten())
        .map(|entry| entry.path())
        .filter(|path| !is_hidden(path) && !path.is_dir())
        .collect();
    // Sort by stem: sorting by the whole name would put `libexec (1).so` before `libexec.so`.
    paths.sort_by(|one, other| (one.file_stem(), one).cmp(&(other.file_stem(), other)));
    Ok(paths)
}

fn candidate(path: PathBuf, config: &Config) -> Result<Candidate, Problem> {
    let Some((name, kind)) = name_in_config(&path, config) else {
        return Err(Problem::new(
            path,
            format!(
                "skipped: a plugin's file ends in {}, .py, .js, .mjs or .ts",
                std::env::consts::DLL_SUFFIX
            ),
        ));
    };
    match fs::metadata(&path) {
        Ok(metadata) if metadata.is_file() => Ok(Candidate {
            name,
            kind,
            path,
            fingerprint: Fingerprint::of(&metadata),
        }),
        _ => Err(Problem::new(
            path,
            "skipped: it is a broken link or a special file",
        )),
    }
}

/// Like [`name_of`], but a library's version and what follows it are not part of the name: a download such
/// as `libword_count-0.2.0-x86_64-linux.so` is `word_count`. Config and data are keyed by name, so a
/// library that has either under its whole name keeps that name. Blocks.
pub fn name_in_config(path: &Path, config: &Config) -> Option<(String, Kind)> {
    static VERSIONED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([A-Za-z0-9_-]+?)-v?[0-9]+\.[0-9]+\.[0-9]+").expect("a valid pattern")
    });
    let (whole, kind) = name_of(path)?;
    let is_taken = || {
        config.mentions_plugin(&whole)
            || config.only.contains(&whole)
            || config.data_dir(&whole).exists()
    };
    let plain = (kind == Kind::Library && whole.contains('.'))
        .then(|| VERSIONED.captures(&whole))
        .flatten();
    let plain = plain
        .filter(|_| !is_taken())
        .map(|found| found[1].to_owned());
    Some((plain.unwrap_or(whole), kind))
}

/// `libknowledge.so`, `knowledge.dll` and `knowledge.py` are all `knowledge`.
pub fn name_of(path: &Path) -> Option<(String, Kind)> {
    let stem = path.file_stem()?.to_str()?;
    let (name, kind) = match path.extension()?.to_ascii_lowercase().to_str()? {
        "so" | "dylib" => (stem.strip_prefix("lib").unwrap_or(stem), Kind::Library),
        "dll" => (stem, Kind::Library),
        "py" => (stem, Kind::Script(Language::Python)),
        "js" => (stem, Kind::Script(Language::JavaScript)),
        "mjs" => (stem, Kind::Script(Language::JavaScriptModule)),
        "ts" => (stem, Kind::Script(Language::TypeScript)),
        _ => return None,
    };
    // The name is used as a folder name, so it cannot be empty or `..`.
    let is_usable = !name.is_empty() && !name.starts_with('.');
    Some((if is_usable { name } else { stem }.to_owned(), kind))
}

/// Reports plugin names in the config or `--only` that match no plugin. A typo would otherwise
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
