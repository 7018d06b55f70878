//! A folder of installed packages, which belongs to one plugin or upstream.
//!
//! It is named after what was asked for, and appears only when it is complete. So several processes
//! can install at once, and a later start needs no network.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use zmcp_common::{digest, os};

use super::{Package, Registry, data::Data, entries, npm, runtime, uv};
use crate::process::scratch::{self, Scratch};

const RECORD: &str = "installed.json";
const FILES: &str = "files";
/// A script's environment is removed once it has not been started for this long.
const UNUSED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone)]
pub struct Requirements {
    pub registry: Registry,
    pub packages: Vec<String>,
    /// `requires-python`.
    pub python: Option<String>,
    pub installer: Installer,
    /// Set if the one package is itself the server.
    pub server: Option<Package>,
}

/// What the operator has set for npm or uv.
#[derive(Clone, Default, PartialEq)]
pub struct Installer {
    pub allow_scripts: bool,
    /// Besides this process's own environment.
    pub variables: BTreeMap<String, String>,
    /// Whether it stands in for `npx`, which may have run this server before it was confined.
    pub replaces_npx: bool,
}

/// An environment that is not in its place yet.
struct Staged {
    /// It is in here, under the name `new`.
    scratch: Scratch,
    record: Record,
    /// The files of the environment whose data it has been given.
    data_source: Option<PathBuf>,
}

pub struct Environment {
    pub folder: PathBuf,
    record: Record,
    /// Locked, so that no other process removes the folder.
    _in_use: File,
}

/// It is kept outside the packages' own files, which they may be able to change.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    node: Option<PathBuf>,
    /// A file that has changed since then is the package's data.
    installed: Option<SystemTime>,
    server: Option<Contents>,
}

/// What an installed package says about itself.
#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    pub version: String,
    /// Each program's file, relative to the environment's files.
    pub programs: BTreeMap<String, PathBuf>,
}

impl Installer {
    /// Of a server's variables, takes those that npx or uvx would have read. Without them, a private
    /// package's name would be looked up in the public registry.
    pub fn new(allow_scripts: bool, env: &BTreeMap<String, String>) -> Self {
        let mut variables = env.clone();
        variables.retain(|name, _| {
            name.starts_with("UV_") || name.to_ascii_lowercase().starts_with("npm_")
        });
        Self {
            allow_scripts,
            variables,
            replaces_npx: false,
        }
    }
}

impl Requirements {
    pub fn of_server(package: &Package, installer: &Installer) -> Self {
        Self {
            registry: package.registry,
            packages: vec![package.requirement()],
            python: None,
            installer: installer.clone(),
            server: Some(package.clone()),
        }
    }

    fn folder_in(&self, root: &Path) -> PathBuf {
        let mut packages = self.packages.clone();
        packages.sort();
        // A later release must arrive at the same name, or a package would lose its data.
        let is_npm = self.registry == Registry::Npm;
        let key = serde_json::json!([is_npm, packages, self.python, self.installer.allow_scripts]);
        root.join(digest(key.to_string().as_bytes()))
    }
}

impl Environment {
    /// Opens the environment in `root` that has these packages. If there is none, calls `on_install`
    /// and installs them.
    pub async fn ensure(
        root: &Path,
        wanted: &Requirements,
        on_install: impl FnOnce(),
    ) -> Result<Self> {
        let (folder, registry) = (wanted.folder_in(root), wanted.registry);
        let existing = folder.clone();
        if let Ok(environment) = os::blocking(move || Self::open(existing, registry)).await {
            return Ok(environment);
        }
        on_install();
        let staged = install(root, wanted).await?;
        os::blocking(move || Self::commit(&staged, folder, registry)).await
    }

    /// Installs the newest version that a package's constraint allows, and returns that version.
    pub async fn pin(root: &Path, package: &Package, installer: &Installer) -> Result<Package> {
        let staged = install(root, &Requirements::of_server(package, installer)).await?;
        let pinned = (staged
            .record
            .server
            .as_ref()
            .and_then(|server| package.pinned(&server.version)))
        .context("the package has no usable version number")?;
        let folder = Requirements::of_server(&pinned, installer).folder_in(root);
        os::blocking(move || {
            // This version was installed before, and another has been used since.
            if (staged.data_source.as_ref()).is_some_and(|source| *source != folder.join(FILES)) {
                staged.set_aside(&folder);
            }
            Self::commit(&staged, folder, pinned.registry).map(|_| pinned)
        })
        .await
    }

    /// The folder that the package manager has filled.
    pub fn files(&self) -> PathBuf {
        self.folder.join(FILES)
    }

    pub fn python(&self) -> PathBuf {
        uv::python_in(&self.files())
    }

    /// The folders for `PATH` that hold the packages' programs.
    pub fn programs(&self, registry: Registry) -> PathBuf {
        self.files()
            .join(["node_modules/.bin", uv::PROGRAMS][registry as usize])
    }

    pub async fn node(&self) -> Result<runtime::Node> {
        runtime::node(self.record.node.as_deref()).await
    }

    /// Chooses among a package's programs as npx and uvx do, and else the one that is named like a server.
    pub fn server_program(&self, package: &Package) -> Result<PathBuf> {
        let programs = &self
            .record
            .server
            .as_ref()
            .context("it has no package")?
            .programs;
        let wanted = package.program.as_deref().unwrap_or(package.short_name());
        let only_among = |is_candidate: fn(&str) -> bool| {
            let mut files = programs
                .iter()
                .filter(|(name, _)| is_candidate(name))
                .map(|(_, file)| file);
            let first = files.next().filter(|_| package.program.is_none())?;
            files.all(|file| file == first).then_some(first)
        };
        let chosen = (programs.get(wanted))
            .or_else(|| only_among(|_| true))
            .or_else(|| only_among(|name| name.contains("mcp")));
        let runner = ["\"npx\", \"--package\"", "\"uvx\", \"--from\""][package.registry as usize];
        match chosen {
            Some(file) => Ok(self.files().join(file)),
            None if programs.is_empty() => {
                bail!("{package} has no program to run, so it is not a server")
            }
            None => bail!(
                "{package} has the programs {:?}; name one in zmcp.toml, as in command = [{runner}, \"{}\", \"PROGRAM\"]",
                Vec::from_iter(programs.keys()),
                package.requirement()
            ),
        }
    }

    /// Removes the environments that no script has used for a long time. `roots` has a folder for each
    /// script. Blocks.
    pub fn sweep(roots: &Path) {
        for folder in entries(roots).flat_map(entries) {
            let last_used = folder
                .join(RECORD)
                .metadata()
                .and_then(|record| record.modified());
            if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNUSED_LIFETIME))
                && os::folder_lock(&folder).is_ok_and(|lock| lock.try_lock().is_ok())
            {
                // The record goes first, so that half of the folder is never taken for all of it.
                let _ = fs::remove_file(folder.join(RECORD))
                    .and_then(|()| zmcp_sandbox::remove_folder(&folder));
            }
        }
    }

    /// Blocks.
    fn open(folder: PathBuf, registry: Registry) -> io::Result<Self> {
        let in_use = os::folder_lock(&folder)?;
        in_use.lock_shared()?;
        let record = folder.join(RECORD);
        let _ = File::options()
            .write(true)
            .open(&record)
            .and_then(|file| file.set_modified(SystemTime::now()));
        let environment = Self {
            record: serde_json::from_slice(&fs::read(record)?)?,
            folder,
            _in_use: in_use,
        };
        if registry == Registry::Pypi {
            // This is a link, which an upgrade of Python can break.
            environment.python().metadata()?;
        }
        Ok(environment)
    }

    /// Moves a new environment into place, unless another process was quicker. Blocks.
    fn commit(staged: &Staged, folder: PathBuf, registry: Registry) -> Result<Self> {
        if Self::open(folder.clone(), registry).is_err() {
            staged.set_aside(&folder);
            let _ = fs::rename(staged.scratch.path().join("new"), &folder);
        }
        Self::open(folder.clone(), registry)
            .with_context(|| format!("cannot create {}", folder.display()))
    }
}

impl Staged {
    /// Makes room for this one. The first that is replaced is kept, since it may hold a package's data.
    /// Blocks.
    fn set_aside(&self, folder: &Path) {
        let _ = fs::rename(folder, folder.with_extension("old"));
        let _ = fs::rename(folder, self.scratch.path().join("old"));
    }
}

async fn install(root: &Path, wanted: &Requirements) -> Result<Staged> {
    let own_root = root.to_owned();
    let staging = os::blocking(move || {
        let _ = scratch::sweep(&own_root);
        os::create_private_dir(&own_root)?;
        let staged = Scratch::new(&own_root)?;
        fs::create_dir_all(staged.path().join("new").join(FILES)).map(|()| staged)
    });
    let staged = staging
        .await
        .with_context(|| format!("cannot write to {}", root.display()))?;
    let (folder, mut record) = (staged.path().join("new"), Record::default());
    let (files, mut npx_cache) = (folder.join(FILES), None);
    if wanted.registry == Registry::Npm {
        let node = runtime::node(None).await?;
        npm::install(&files, wanted, &node).await?;
        if wanted.installer.replaces_npx {
            npx_cache = Some(npm::npx_cache(&files, wanted, &node).await?);
        }
        record.node = Some(node.executable);
    } else {
        uv::install(&files, wanted).await?;
    }
    let (server, root) = (wanted.server.clone(), root.to_owned());
    os::blocking(move || {
        let inspect = |package: Package| match package.registry {
            Registry::Npm => npm::inspect(&files, &package),
            Registry::Pypi => uv::inspect(&files, &package),
        };
        record.server = server.clone().map(inspect).transpose()?;
        let installed = *record.installed.insert(SystemTime::now());
        let data = (server.filter(|package| package.registry == Registry::Npm))
            .and_then(|package| latest_data(&root, npx_cache, &package));
        if let Some(data) = &data {
            (data.copy_to(&files, installed))
                .context("cannot copy the data of its last version")?;
        }
        fs::write(folder.join(RECORD), serde_json::to_vec(&record)?)?;
        Ok(Staged {
            scratch: staged,
            record,
            data_source: data.map(|data| data.root),
        })
    })
    .await
}

/// Returns the data that an npm package has written last, in any of the environments in `root`, or else
/// under npx. Blocks.
fn latest_data(root: &Path, npx_cache: Option<PathBuf>, package: &Package) -> Option<Data> {
    let own = Path::new("node_modules").join(&package.name);
    let all = entries(root).filter_map(|folder| {
        let record: Record = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        Some(Data::find(folder.join(FILES), &own, record.installed?))
    });
    let under_npx = npx_cache
        .into_iter()
        .flat_map(entries)
        .filter_map(|folder| {
            let installed = folder
                .join("package-lock.json")
                .metadata()
                .ok()?
                .modified()
                .ok()?;
            Some(Data::find(folder, &own, installed))
        });
    Data::latest(all).or_else(|| Data::latest(under_npx))
}
