//! Installs packages with uv, into a virtual environment.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tokio::process::Command;

use super::{
    Package, Requirements, entries,
    environment::Contents,
    runtime::{self, OLDEST_PYTHON},
    tool,
};

/// The folder of a virtual environment that holds its programs.
pub const PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };

pub fn python_in(folder: &Path) -> PathBuf {
    (folder.join(PROGRAMS).join("python")).with_extension(std::env::consts::EXE_EXTENSION)
}

pub async fn install(folder: &Path, wanted: &Requirements) -> Result<()> {
    let [major, minor] = OLDEST_PYTHON;
    let version = (wanted.python.clone()).unwrap_or_else(|| format!(">={major}.{minor}"));
    // uv would also take the path of any program here, and run it.
    anyhow::ensure!(
        version
            .chars()
            .all(|c| c.is_ascii_digit() || " .,*<>=~!".contains(c)),
        "`requires-python` must be a range of versions, such as \">=3.12\""
    );
    for spec in &wanted.packages {
        let source = spec.split([';', '#']).next().unwrap_or_default().trim();
        let is_in_registry = !source.starts_with(['.', '-']) && !source.contains(['/', '\\', '@']);
        // uv builds what a folder or a repository declares as editable, whatever it is told.
        anyhow::ensure!(
            is_in_registry || source.ends_with(".whl") || wanted.installer.allow_scripts,
            "`{spec}` is not a package's name or a wheel; a folder or a repository takes `allow_scripts`"
        );
    }
    let mut create = uv(folder, wanted).await?;
    create.args(["venv", "--no-project", "--relocatable", "--allow-existing"]);
    create.arg(format!("--python={version}")).arg(folder);
    tool::run(create).await?;
    if wanted.packages.is_empty() {
        return Ok(());
    }
    let mut install = uv(folder, wanted).await?;
    install
        .args(["pip", "install", "--python"])
        .arg(python_in(folder));
    if !wanted.installer.allow_scripts {
        // Building a package runs its code. So does compiling, through the `.pth` files of a wheel.
        install.args(["--no-build", "--no-compile-bytecode"]);
    }
    install.arg("--").args(&wanted.packages);
    match tool::run(install).await {
        Err(error)
            if !wanted.installer.allow_scripts
                && error.to_string().contains("no usable wheels") =>
        {
            Err(error.context("one has to be built from source, which takes `allow_scripts`"))
        }
        outcome => outcome.map(drop),
    }
}

async fn uv(folder: &Path, wanted: &Requirements) -> Result<Command> {
    let mut uv = runtime::package_manager("uv", None).await.context(
        "it needs uv, which was not found; install it with `brew install uv` or `pipx install uv`, or from https://docs.astral.sh/uv",
    )?;
    uv.current_dir(folder).args(["--quiet", "--color=never"]);
    uv.envs(&wanted.installer.variables);
    Ok(uv)
}

/// Blocks.
pub fn inspect(folder: &Path, package: &Package) -> Result<Contents> {
    let normalized = |name: &str| name.to_lowercase().replace(['-', '.'], "_");
    let libraries = entries(folder.join("lib")).chain([folder.join("Lib")]);
    let mut installed = libraries.flat_map(|library| entries(library.join("site-packages")));
    let found = installed.find_map(|path| {
        let (name, version) = path
            .file_name()?
            .to_str()?
            .strip_suffix(".dist-info")?
            .rsplit_once('-')?;
        (normalized(name) == normalized(&package.name))
            .then(|| (version.to_owned(), path.join("RECORD")))
    });
    let (version, record) = found.context("uv did not install it")?;
    let record = fs::read_to_string(record)?;
    let programs = record.lines().filter_map(|line| {
        let file = Path::new(
            line.split(',')
                .next()?
                .strip_prefix("../")?
                .trim_start_matches("../"),
        );
        let name = file
            .strip_prefix(PROGRAMS)
            .ok()?
            .to_str()?
            .trim_end_matches(".exe");
        Some((name.to_owned(), file.to_owned()))
    });
    Ok(Contents {
        version,
        programs: programs.collect(),
    })
}
