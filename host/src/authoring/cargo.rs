//! Turns the argument of `zmcp add` (a file, a crate, a git URL or a bundled plugin's name) into a plugin's file.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;
use zmcp_common::os;

use super::bundled;

/// With Rust 1.97 or older, macOS 27 can refuse to load a stripped library (rust-lang/rust#157750).
const NO_STRIPPING: (&str, &str) = ("CARGO_PROFILE_RELEASE_STRIP", "none");

pub struct Source {
    pub kind: SourceKind,
    package: Option<String>,
}

pub enum SourceKind {
    File(PathBuf),
    Crate(PathBuf),
    Clone(TempDir),
}

impl Source {
    /// Blocks while it clones.
    pub fn open(given: &OsStr, package: Option<String>) -> Result<Self> {
        let (path, text) = (
            zmcp_config::absolute(Path::new(given))?,
            given.to_string_lossy(),
        );
        let is_repository =
            text.contains("://") || text.starts_with("git@") || path.join("HEAD").is_file();
        let kind = if path.join("Cargo.toml").is_file() {
            SourceKind::Crate(path)
        } else if bundled::NAMES.contains(&&*text) && !is_repository {
            return Self::open(bundled::find(&text)?.as_os_str(), package);
        } else if path.is_file() {
            ensure!(
                package.is_none(),
                "--package picks from a workspace, and {text} is a file"
            );
            SourceKind::File(path)
        } else if is_repository {
            let clone = TempDir::with_prefix("zmcp-add-")?;
            run(
                Command::new("git")
                    .args(["clone", "--depth=1", "--recurse-submodules", "--"])
                    .arg(given)
                    .arg(clone.path()),
                "git",
            )?;
            SourceKind::Clone(clone)
        } else {
            let fault = if path.is_dir() {
                "has no Cargo.toml"
            } else {
                "does not exist"
            };
            bail!(
                "{text} {fault}; give a script, a compiled library, a crate's folder, a git URL, npm:PACKAGE, pypi:PACKAGE or one of {}",
                bundled::NAMES.join(", ")
            );
        };
        Ok(Self { kind, package })
    }

    /// Blocks while it builds. cargo's progress and errors go to stderr.
    pub fn file(&self) -> Result<PathBuf> {
        let folder = match &self.kind {
            SourceKind::File(file) => return Ok(file.clone()),
            SourceKind::Crate(folder) => folder,
            SourceKind::Clone(clone) => clone.path(),
        };
        let cargo = |arguments: &[&str]| {
            run(
                Command::new(find_cargo())
                    .envs(cfg!(target_os = "macos").then_some(NO_STRIPPING))
                    .current_dir(folder)
                    .args(arguments),
                "cargo",
            )
        };
        let metadata: Value =
            serde_json::from_slice(&cargo(&["metadata", "--no-deps", "--format-version=1"])?)?;
        let package = self.choose(&metadata, folder)?;
        let id = package["id"].as_str().unwrap_or_default();
        let mut build = vec![
            "build",
            "--release",
            "--lib",
            "--message-format=json-render-diagnostics",
            "--package",
            id,
        ];
        // cargo chooses the dependencies' features for all the packages of one build. `zmcp.sh` builds
        // these two together, so building one alone would compile the dependencies again.
        if package["name"] == "hello" && is_launchers_checkout(&metadata) {
            build.extend(["--package", "zmcp"]);
        }
        let messages = cargo(&build)?;
        let messages: Vec<Value> = messages
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        let files = messages
            .iter()
            .filter(|message| message["package_id"] == id)
            .flat_map(|message| list(&message["filenames"]));
        let library = files
            .filter_map(Value::as_str)
            .rfind(|file| file.ends_with(env::consts::DLL_SUFFIX));
        library
            .map(PathBuf::from)
            .context("cargo built no library for this machine")
    }

    fn choose<'a>(&self, metadata: &'a Value, folder: &Path) -> Result<&'a Value> {
        let is_plugin = |package: &&Value| {
            list(&package["targets"]).iter().any(|target| {
                list(&target["crate_types"])
                    .iter()
                    .any(|kind| kind == "cdylib")
            })
        };
        let plugins: Vec<&Value> = list(&metadata["packages"])
            .iter()
            .filter(is_plugin)
            .collect();
        let manifest = os::real_path(&folder.join("Cargo.toml"));
        let is_here = |package: &Value| {
            package["manifest_path"]
                .as_str()
                .is_some_and(|path| manifest == os::real_path(path.as_ref()))
        };
        let is_a_package = list(&metadata["packages"]).iter().any(is_here);
        let chosen = match &self.package {
            Some(name) => plugins
                .iter()
                .find(|package| package["name"] == name.as_str()),
            None => plugins.iter().find(|package| is_here(package)).or(plugins
                .first()
                .filter(|_| plugins.len() == 1 && !is_a_package)),
        };
        let names: Vec<&str> = plugins
            .iter()
            .filter_map(|package| package["name"].as_str())
            .collect();
        chosen.copied().ok_or_else(|| match names.as_slice() {
            [] => anyhow!("it builds no plugin; give its Cargo.toml a [lib] table with crate-type = [\"cdylib\"]"),
            names => anyhow!("choose one of its plugins with --package: {}", names.join(", ")),
        })
    }
}

/// Whether this workspace is the checkout whose `zmcp.sh` has started this program.
fn is_launchers_checkout(metadata: &Value) -> bool {
    let root = metadata["workspace_root"].as_str().map(Path::new);
    env::var_os("ZMCP_LAUNCHER").is_some_and(|script| Path::new(&script).parent() == root)
}

/// rustup's folder is often missing from `PATH`.
fn find_cargo() -> OsString {
    let in_path = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let rustup = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut candidates = in_path
        .into_iter()
        .chain(rustup.map(|home| home.join("bin")))
        .map(|folder| {
            folder
                .join("cargo")
                .with_extension(env::consts::EXE_EXTENSION)
        });
    candidates
        .find(|cargo| cargo.is_absolute() && cargo.is_file())
        .map_or_else(|| "cargo".into(), PathBuf::into_os_string)
}

/// Runs the command and returns its stdout.
fn run(command: &mut Command, program: &str) -> Result<Vec<u8>> {
    match command
        .stdin(Stdio::inherit())
        .stderr(Stdio::inherit())
        .output()
    {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(_) => bail!("{program} failed, so nothing was added"),
        Err(error) if error.kind() == io::ErrorKind::NotFound && program == "cargo" => {
            bail!("cargo was not found; install Rust from https://rustup.rs")
        }
        Err(error) => bail!("cannot run {program}: {error}"),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
