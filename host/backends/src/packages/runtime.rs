//! Finds Node, Python and their package managers, and works out which files an interpreter needs.
//!
//! A desktop client starts zmcp with a `PATH` that has few of the places where people install them.

use std::{
    cmp::Reverse,
    env,
    ffi::{OsStr, OsString},
    fs,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use tokio::process::Command;
use zmcp_common::os;

use super::tool;

const IN_HOME: &str =
    ".local/bin .cargo/bin .volta/bin .local/share/mise/shims .asdf/shims .pyenv/shims";
const IN_SYSTEM: &str =
    "/opt/homebrew/bin /home/linuxbrew/.linuxbrew/bin /usr/local/bin /usr/bin /bin";
/// For nvm and fnm: the folder in the home that has one for each version, and where the programs are
/// in those.
const BY_VERSION: [(&str, &str); 4] = [
    (".nvm/versions/node", "bin"),
    (".config/nvm/versions/node", "bin"),
    (".local/share/fnm/node-versions", "installation/bin"),
    (
        "Library/Application Support/fnm/node-versions",
        "installation/bin",
    ),
];
/// What an interpreter reads from the folder above its own. That may be `~/.local`, so not all of it.
const IN_PREFIX: &str =
    "lib lib64 share/nodejs share/zoneinfo ssl/cacert.pem ssl/cert.pem ssl/openssl.cnf";
/// What the official SDKs need. An older one is used only if there is no other.
const OLDEST_NODE: u32 = 20;
pub const OLDEST_PYTHON: [u32; 2] = [3, 10];

pub struct Node {
    pub executable: PathBuf,
    /// The options with which it runs TypeScript, if it can.
    pub typescript_options: Option<Vec<&'static str>>,
}

/// Returns `PATH`, followed by the usual places. Blocks.
pub fn search_path() -> Vec<PathBuf> {
    let (home, path) = (
        env::home_dir().unwrap_or_default(),
        env::var_os("PATH").unwrap_or_default(),
    );
    let versions = BY_VERSION.into_iter().flat_map(|(all, programs)| {
        let mut versions: Vec<_> = fs::read_dir(home.join(all))
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        versions.sort_by_key(|folder| Reverse(numbers(&folder.file_name().to_string_lossy())));
        versions
            .into_iter()
            .map(move |folder| folder.path().join(programs))
    });
    let folders: IndexSet<PathBuf> = env::split_paths(&path)
        .chain(IN_HOME.split_whitespace().map(|folder| home.join(folder)))
        .chain(versions)
        .chain(IN_SYSTEM.split_whitespace().map(PathBuf::from))
        .filter(|folder| folder.is_absolute() && folder.is_dir())
        .collect();
    folders.into_iter().collect()
}

/// Returns each program of this name in these folders. Blocks.
pub fn find_in(name: impl AsRef<OsStr>, folders: &[PathBuf]) -> Vec<PathBuf> {
    let found = which::which_in_global(name, env::join_paths(folders).ok());
    found.into_iter().flatten().collect()
}

/// Returns a command for a package manager, which finds the interpreters as zmcp does. It looks in
/// `first` before the other folders.
pub(super) async fn package_manager(name: &'static str, first: Option<&Path>) -> Option<Command> {
    let first = first.map(Path::to_owned);
    os::blocking(move || {
        let folders: Vec<PathBuf> = first.into_iter().chain(search_path()).collect();
        let mut command = Command::new(find_in(name, &folders).first()?);
        command.env("PATH", env::join_paths(folders).ok()?);
        Some(command)
    })
    .await
}

/// `preferred` is the one that installed the packages, whose compiled parts may work with no other.
pub async fn node(preferred: Option<&Path>) -> Result<Node> {
    const TRANSFORM: &str = "--experimental-transform-types";
    let script = format!(
        "JSON.stringify([process.execPath, process.version, process.allowedNodeEnvironmentFlags.has('{TRANSFORM}'), !!process.features.typescript])"
    );
    let is_recent =
        |found: &(PathBuf, String, bool, bool)| numbers(&found.1).first() >= Some(&OLDEST_NODE);
    let (executable, _, transforms, strips) = (probe(preferred, &["node"], &["-p", &script], is_recent).await)
        .context("it needs Node, which was not found; install it from https://nodejs.org, or with `brew install node`")?;
    let typescript_options = match (transforms, strips) {
        (true, _) => Some(vec![TRANSFORM, "--disable-warning=ExperimentalWarning"]),
        (false, true) => Some(Vec::new()),
        (false, false) => None,
    };
    Ok(Node {
        executable,
        typescript_options,
    })
}

/// Returns a Python for a script that needs no packages. Without one, uv has to provide it.
pub async fn python() -> Option<PathBuf> {
    let script = "import json, os, sys; print(json.dumps([os.path.realpath(sys.executable), sys.version_info[:2]]))";
    let is_recent = |(_, version): &(PathBuf, [u32; 2])| *version >= OLDEST_PYTHON;
    let found = probe(
        None,
        &["python3", "python"],
        &["-I", "-S", "-c", script],
        is_recent,
    )
    .await;
    found.map(|(executable, _)| executable)
}

/// Asks each interpreter about itself, since it may be a version manager's stand-in for the real one.
/// Returns the first answer that `is_recent`, or else the first.
async fn probe<T: DeserializeOwned>(
    preferred: Option<&Path>,
    names: &'static [&str],
    arguments: &[&str],
    is_recent: impl Fn(&T) -> bool,
) -> Option<T> {
    let find = || {
        let folders = search_path();
        Vec::from_iter(names.iter().flat_map(|name| find_in(name, &folders)))
    };
    let mut first = None;
    for program in preferred
        .map(Path::to_owned)
        .into_iter()
        .chain(os::blocking(find).await)
    {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env_remove("NODE_OPTIONS")
            .current_dir("/");
        let output = tool::run(command).await.unwrap_or_default();
        match serde_json::from_str(&output) {
            Ok(found) if is_recent(&found) => return Some(found),
            answer => first = first.or(answer.ok()),
        }
    }
    first
}

/// Finds the program that a command names, and for `node` and `python3` the real interpreter.
pub async fn resolve(program: &OsStr, path: Option<&OsString>) -> Result<PathBuf> {
    let (name, path) = (program.to_owned(), path.cloned());
    let find = move || {
        let folders = path.map_or_else(search_path, |path| env::split_paths(&path).collect());
        find_in(name, &folders).into_iter().next()
    };
    let found = match Path::new(program) {
        absolute if absolute.is_absolute() => Some(absolute.to_owned()),
        _ => os::blocking(find).await,
    };
    let found =
        found.ok_or_else(|| anyhow!("cannot start `{}`: it was not found", program.display()))?;
    // Such a stand-in is a script that starts other programs, from files that no grant covers.
    let is_stand_in = found
        .parent()
        .is_some_and(|folder| folder.ends_with("shims") || folder.ends_with(".volta/bin"))
        || cfg!(target_os = "macos") && found == Path::new("/usr/bin/python3");
    Ok(match program.to_str() {
        Some("node") if is_stand_in => node(None).await?.executable,
        Some("python3" | "python") if is_stand_in => python().await.unwrap_or(found),
        _ => found,
    })
}

/// Whether a path names a program in `PATH` or one of the usual places. Blocks.
pub fn is_installed(program: &Path) -> bool {
    let is_usual = |folder: &Path| search_path().iter().any(|usual| usual == folder);
    program.is_file() && program.parent().is_some_and(is_usual)
}

/// Returns the paths that a program must be able to read in order to start, apart from its interpreter.
/// It runs nothing, since the program may be one that its own sandbox can change. Blocks.
pub fn files_of(program: &Path) -> Vec<PathBuf> {
    let (real, mut files) = (os::real_path(program), Vec::new());
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    if ["node", "python", "pypy"]
        .iter()
        .any(|known| name.starts_with(known))
        && real.parent().is_some_and(|folder| folder.ends_with("bin"))
    {
        let prefix = real.ancestors().nth(2).unwrap_or(&real);
        files.extend(IN_PREFIX.split_whitespace().map(|part| prefix.join(part)));
        // Debian keeps a part of Python's library here.
        files.push(Path::new("/etc").join(&*name));
        let environment = program
            .ancestors()
            .nth(2)
            .filter(|root| root.join("pyvenv.cfg").is_file());
        files.extend(environment.map(Path::to_owned));
    }
    files.push(program.to_owned());
    files
}

/// Reads a `#!` line. Blocks.
pub fn interpreter_of(script: &Path) -> Option<PathBuf> {
    // Opening a named pipe would wait for a writer.
    let file = fs::File::open(Some(script).filter(|script| script.is_file())?).ok()?;
    let line = BufReader::new(file.take(512)).lines().next()?.ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    match Path::new(words.next()?) {
        launcher if launcher.ends_with("env") => {
            let name = words.find(|word| !word.starts_with('-'))?;
            find_in(name, &search_path()).into_iter().next()
        }
        interpreter => Some(interpreter.to_owned()),
    }
}

/// `v22.9.0` is `[22, 9, 0]`.
fn numbers(version: &str) -> Vec<u32> {
    (version
        .split(|c: char| !c.is_ascii_digit())
        .flat_map(str::parse))
    .collect()
}
