//! Builds the plugin in a folder, with the compiler of its language.

mod cargo;
mod shared_folder;

use std::{
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use zmcp_backends::plugins;
use zmcp_common::text;

use super::{bundled::library_file, scaffold::name_for};

/// Holds more arguments for the C compiler, one on each line. Editors with clangd read it too.
const C_FLAGS_FILE: &str = "compile_flags.txt";

#[derive(Clone)]
pub struct BuildOptions {
    pub debug: bool,
    /// Whether more builds will follow, each after a small edit.
    pub is_repeated: bool,
    /// zmcp's cache folder.
    pub cache: PathBuf,
}

#[derive(PartialEq)]
pub enum Project {
    Crate,
    Go,
    C(Vec<PathBuf>),
    Scripts(Vec<PathBuf>),
}

impl Project {
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let entries = fs::read_dir(folder)
            .ok()?
            .flatten()
            .map(|entry| entry.path());
        let mut files = Vec::from_iter(
            entries.filter(|path| path.is_file() && !zmcp_plugin_api::files::is_hidden(path)),
        );
        files.sort();
        let (c, mut scripts): (Vec<_>, Vec<_>) = (files.into_iter()).partition(|file| {
            file.extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("c"))
        });
        scripts.retain(|file| plugins::name_of(file).is_some_and(|(_, kind)| kind.is_script()));
        if folder.join("Cargo.toml").is_file() {
            Some(Self::Crate)
        } else if folder.join("go.mod").is_file() {
            Some(Self::Go)
        } else if !c.is_empty() {
            Some(Self::C(c))
        } else {
            (!scripts.is_empty()).then_some(Self::Scripts(scripts))
        }
    }
}

/// Returns the plugin's file, which may be in the temporary folder `scratch`. The compiler's progress and errors go to stderr. Blocks.
pub fn build(
    folder: &Path,
    package: Option<&str>,
    options: &BuildOptions,
    scratch: &Path,
) -> Result<PathBuf> {
    let project =
        Project::in_folder(folder).context("it has no Cargo.toml, go.mod, C file or script")?;
    ensure!(
        package.is_none() || project == Project::Crate,
        "--package picks from a cargo workspace, and this is none"
    );
    let name = name_for(folder);
    let library = scratch.join(library_file(&name));
    match project {
        Project::Crate => cargo::build(folder, package, options),
        Project::Go => build_go(folder, &library, options).map(|()| library),
        Project::C(sources) => build_c(folder, &sources, &library, options).map(|()| library),
        Project::Scripts(mut scripts) => {
            if scripts.len() > 1 {
                scripts.retain(|script| name_for(&script.with_extension("")) == name);
            }
            let [script] = scripts
                .try_into()
                .ok()
                .context("it has several scripts; add one of them by its own path")?;
            Ok(script)
        }
    }
}

fn build_c(
    folder: &Path,
    sources: &[PathBuf],
    library: &Path,
    options: &BuildOptions,
) -> Result<()> {
    let flags =
        crate::install::replace::read_if_present(&folder.join(C_FLAGS_FILE))?.unwrap_or_default();
    let flags = text::decode_lines(&flags)
        .with_context(|| format!("{C_FLAGS_FILE}: {}", text::NOT_TEXT))?;
    let compiler = shlex::split(&c_compiler().to_string_lossy())
        .filter(|words| !words.is_empty() && cfg!(unix));
    let compiler = compiler.map_or_else(
        || vec![c_compiler()],
        |words| words.into_iter().map(OsString::from).collect(),
    );
    let mut command = Command::new(&compiler[0]);
    command
        .args(&compiler[1..])
        .args(["-shared", "-fPIC", "-pthread", "-Wall"])
        .arg(if options.debug { "-g" } else { "-O2" })
        // Otherwise a forgotten library would show only once a call needs it.
        .args(cfg!(target_os = "linux").then_some("-Wl,-z,defs"))
        .arg("-o")
        .arg(library)
        // Compilers take `.C` for C++.
        .args(["-x", "c"])
        // Relative paths give the same library from any clone, so that `update` can tell that nothing has changed.
        .args(sources.iter().map(|source| match options.debug {
            true => source.clone(),
            false => Path::new(".").join(source.file_name().unwrap_or_default()),
        }))
        .args(["-x", "none"])
        .args(flags.lines().map(str::trim).filter(|flag| !flag.is_empty()));
    run(
        command.current_dir(folder),
        "the C compiler",
        "install one, or name it in CC",
    )
    .map(drop)
}

fn build_go(folder: &Path, library: &Path, options: &BuildOptions) -> Result<()> {
    let mut command = Command::new(find_program("go", Some("/usr/local/go/bin".into())));
    command
        .args(["build", "-buildmode=c-shared", "-buildvcs=false"])
        .arg(if options.debug {
            "-gcflags=-N -l"
        } else {
            "-trimpath"
        })
        .arg("-o")
        .arg(library)
        .env("CGO_ENABLED", "1")
        // Some builds of Go default to a compiler that only their builder had.
        .env("CC", c_compiler());
    run(
        command.current_dir(folder),
        "go",
        "install Go from https://go.dev/dl",
    )
    .map(drop)
}

fn c_compiler() -> OsString {
    let chosen = env::var_os("CC").filter(|compiler| !compiler.is_empty());
    chosen.unwrap_or_else(|| if cfg!(windows) { "gcc" } else { "cc" }.into())
}

/// `usual_folder` is where the program's installer puts it, which is often missing from `PATH`.
fn find_program(name: &str, usual_folder: Option<PathBuf>) -> OsString {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut candidates = (env::split_paths(&search_path).chain(usual_folder))
        .map(|folder| folder.join(name).with_extension(env::consts::EXE_EXTENSION));
    candidates
        .find(|program| program.is_absolute() && program.is_file())
        .map_or_else(|| name.into(), PathBuf::into_os_string)
}

/// Runs the command and returns its stdout. `remedy` is for a program that is not installed.
pub fn run(command: &mut Command, program: &str, remedy: &str) -> Result<Vec<u8>> {
    succeeded(start(command, program, remedy)?, program)
}

fn start(command: &mut Command, program: &str, remedy: &str) -> Result<Output> {
    match command
        .stdin(Stdio::inherit())
        .stderr(Stdio::inherit())
        .output()
    {
        Ok(output) => Ok(output),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("{program} was not found; {remedy}")
        }
        Err(error) => bail!("cannot run {program}: {error}"),
    }
}

fn succeeded(output: Output, program: &str) -> Result<Vec<u8>> {
    ensure!(
        output.status.success(),
        "{program} failed, so nothing was added"
    );
    Ok(output.stdout)
}
