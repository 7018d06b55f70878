//! Builds a plugin crate.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use zmcp_common::os;

use super::{
    BuildOptions, find_program, run,
    shared_folder::{self, SharedFolder},
    start, succeeded,
};
use crate::authoring::sdk;

/// With Rust 1.97 or older, macOS 27 can refuse to load a stripped library (rust-lang/rust#157750).
const NO_STRIPPING: (&str, &str) = ("CARGO_PROFILE_RELEASE_STRIP", "none");

const REMEDY: &str = "install Rust from https://rustup.rs";

pub fn build(folder: &Path, package: Option<&str>, options: &BuildOptions) -> Result<PathBuf> {
    let uses_own_api = sdk::provide_for(folder)?;
    let mut shared = uses_own_api
        .then(|| SharedFolder::open(&options.cache))
        .flatten();
    let shared_path = shared.as_ref().map(|shared| shared.path.clone());
    let cargo = |arguments: &[&str]| {
        let rustup = (env::var_os("CARGO_HOME").map(PathBuf::from))
            .or_else(|| Some(env::home_dir()?.join(".cargo")));
        let mut command = Command::new(find_program("cargo", rustup.map(|home| home.join("bin"))));
        command
            .envs(cfg!(target_os = "macos").then_some(NO_STRIPPING))
            .envs(
                shared_path
                    .iter()
                    .map(|path| (shared_folder::VARIABLE, path)),
            )
            .current_dir(folder)
            .args(arguments);
        command
    };
    let metadata = run(
        &mut cargo(&["metadata", "--no-deps", "--format-version=1"]),
        "cargo",
        REMEDY,
    )?;
    let metadata: Value = serde_json::from_slice(&metadata)?;
    let package = choose(&metadata, folder, package)?;
    let id = package["id"].as_str().unwrap_or_default();
    let mut build = cargo(&[
        "build",
        "--release",
        "--lib",
        "--message-format=json-render-diagnostics",
        "--package",
        id,
    ]);
    build.args(
        profile_changes(&metadata, options)
            .iter()
            .flat_map(|change| ["--config", change]),
    );
    // cargo chooses the dependencies' features for all the packages of one build. `zmcp.sh` builds
    // these two together, so building one alone would compile the dependencies again.
    if package["name"] == "hello" && is_launchers_checkout(&metadata) {
        build.args(["--package", "zmcp"]);
    }
    let mut cleaned = Vec::new();
    let (output, messages) = loop {
        let output = start(&mut build, "cargo", REMEDY)?;
        let lines = output.stdout.split(|&byte| byte == b'\n');
        let messages: Vec<Value> = lines
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        let stale = Vec::from_iter(
            shared
                .iter_mut()
                .flat_map(|shared| shared.misattributed(&messages)),
        );
        if stale.is_empty() {
            break (output, messages);
        }
        for id in stale {
            anyhow::ensure!(
                !cleaned.contains(&id),
                "cargo keeps another project's build of {id}; set CARGO_TARGET_DIR"
            );
            run(
                &mut cargo(&["clean", "--quiet", "--release", "--package", &id]),
                "cargo",
                REMEDY,
            )?;
            cleaned.push(id);
        }
    };
    shared.map(SharedFolder::save).transpose()?;
    succeeded(output, "cargo")?;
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

/// Only the workspace's own crates are built differently, so that the compiled dependencies still serve.
fn profile_changes(metadata: &Value, options: &BuildOptions) -> Vec<String> {
    let mut settings = Vec::new();
    if options.debug {
        settings.extend([
            "debug=true",
            "opt-level=0",
            "strip='none'",
            "debug-assertions=true",
            "overflow-checks=true",
        ]);
    }
    if options.is_repeated {
        settings.push("incremental=true");
    }
    let names = list(&metadata["packages"]).iter().filter(|package| {
        package["id"]
            .as_str()
            .is_some_and(|id| !sdk::is_api_package(id))
    });
    let each = |package: &Value| {
        Vec::from_iter(
            settings
                .iter()
                .map(|setting| format!("profile.release.package.{}.{setting}", package["name"])),
        )
    };
    names.flat_map(each).collect()
}

fn choose<'a>(metadata: &'a Value, folder: &Path, wanted: Option<&str>) -> Result<&'a Value> {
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
    let chosen = match wanted {
        Some(name) => plugins.iter().find(|package| package["name"] == name),
        None => plugins.iter().find(|package| is_here(package)).or(plugins
            .first()
            .filter(|_| plugins.len() == 1 && !is_a_package)),
    };
    let names: Vec<&str> = plugins
        .iter()
        .filter_map(|package| package["name"].as_str())
        .collect();
    chosen.copied().ok_or_else(|| match names.as_slice() {
        [] => anyhow!(
            "it builds no plugin; give its Cargo.toml a [lib] table with crate-type = [\"cdylib\"]"
        ),
        names => anyhow!(
            "choose one of its plugins with --package: {}",
            names.join(", ")
        ),
    })
}

/// Whether this workspace is the checkout whose `zmcp.sh` has started this program.
fn is_launchers_checkout(metadata: &Value) -> bool {
    let root = metadata["workspace_root"].as_str().map(Path::new);
    env::var_os("ZMCP_LAUNCHER").is_some_and(|script| Path::new(&script).parent() == root)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
