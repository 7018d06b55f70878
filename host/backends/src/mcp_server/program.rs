//! Turns a script, a package or a command into a command line, and the files that it must reach.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use zmcp_common::{os, units::Size};

use super::definition::{Command, is_code};
use crate::{
    packages::{Environment, Installer, Package, Registry, Requirements, runtime, strip_types},
    plugins::Language,
    process::{
        Workers,
        grants::Grants,
        scratch::{self, Scratch},
    },
    script::Script,
};

/// A server that zmcp starts through a worker, in a sandbox unless the operator has turned that off.
#[derive(Clone, PartialEq)]
pub struct Program {
    pub code: Code,
    /// Unless `code` is [`Code::Command`], its words are only the arguments.
    pub command: Command,
    pub grants: Grants,
    pub memory: Size,
    pub installer: Installer,
    /// The folder that holds its environments.
    pub environments: PathBuf,
}

#[derive(Clone, PartialEq)]
pub enum Code {
    Command,
    Package(Package),
    Script(Arc<Script>),
}

/// A program whose packages are installed.
#[derive(Default)]
pub struct Runnable {
    pub words: Vec<OsString>,
    /// What it needs in order to start, besides its grants.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The folders that come first in its `PATH`.
    pub search_path: Vec<PathBuf>,
    /// A script's private copy.
    pub copy: Option<(PathBuf, Scratch)>,
    pub environment: Option<Environment>,
}

impl Program {
    pub fn script(&self) -> Option<&Script> {
        match &self.code {
            Code::Script(script) => Some(script),
            Code::Command | Code::Package(_) => None,
        }
    }

    /// Installs whatever is missing. That may take minutes.
    pub async fn prepare(&self, workers: &Workers) -> Result<Runnable> {
        let mut runnable = Runnable::default();
        match &self.code {
            Code::Command => return self.prepare_command().await,
            Code::Package(package) => {
                self.prepare_package(package, &mut runnable, workers)
                    .await?
            }
            Code::Script(script) => self.prepare_script(script, &mut runnable, workers).await?,
        }
        runnable.words.extend(self.command.words.iter().cloned());
        Ok(runnable)
    }

    async fn prepare_command(&self) -> Result<Runnable> {
        let (mut words, path) = (self.command.words.clone(), self.command.env.get("PATH"));
        let program = runtime::resolve(&words[0], path.map(OsString::from).as_ref()).await?;
        words[0] = program.clone().into();
        let script = words[1..]
            .iter()
            .find(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let script =
            (script.map(|word| self.command.folder.join(word))).filter(|path| is_code(path));
        let grants = self.grants.clone();
        Ok(os::blocking(move || {
            // A server that can change its first line must not get whatever file that names.
            let interpreter = runtime::interpreter_of(&program).filter(|interpreter| {
                !grants.can_write(&program)
                    || grants.can_write(interpreter.parent().unwrap_or(interpreter))
                    || runtime::is_installed(interpreter)
            });
            let programs = [Some(program), interpreter].into_iter().flatten();
            let mut read =
                Vec::from_iter(programs.clone().flat_map(|file| runtime::files_of(&file)));
            read.extend(script);
            // Through a link of its own, the server could have these lead anywhere.
            read.retain(|path| !grants.has_writable_link(path, 0));

            Runnable {
                words,
                read,
                search_path: programs
                    .filter_map(|file| Some(file.parent()?.to_owned()))
                    .collect(),
                ..Runnable::default()
            }
        })
        .await)
    }

    async fn prepare_package(
        &self,
        package: &Package,
        runnable: &mut Runnable,
        workers: &Workers,
    ) -> Result<()> {
        let wanted = Requirements::of_server(package, &self.installer);
        let environment = self.install(&wanted, runnable, workers).await?;
        let entry = environment.server_program(package)?;
        match package.registry {
            Registry::Npm => {
                let node = environment.node().await?;
                // Servers such as server-memory keep their data beside their code, as npx lets them.
                runnable.write.push(environment.files());
                runnable.use_interpreter(&node.executable).await;
                let file = entry.clone();
                let is_for_node = move || {
                    let interpreter = runtime::interpreter_of(&file);
                    interpreter.map_or(is_code(&file), |interpreter| interpreter.ends_with("node"))
                };
                if !os::blocking(is_for_node).await {
                    runnable.words.clear();
                }
            }
            Registry::Pypi => {
                runnable
                    .use_python(&environment.python(), Some(&environment))
                    .await?;
                let file = entry.clone();
                // A script's own first line starts a shell, which `programs = false` would not allow.
                if os::blocking(move || runtime::interpreter_of(&file))
                    .await
                    .is_none()
                {
                    runnable.words.clear();
                }
            }
        }
        runnable.words.push(entry.into());
        runnable.environment = Some(environment);
        Ok(())
    }

    async fn prepare_script(
        &self,
        script: &Arc<Script>,
        runnable: &mut Runnable,
        workers: &Workers,
    ) -> Result<()> {
        let is_python = script.language == Language::Python;
        let wanted = Requirements {
            registry: if is_python {
                Registry::Pypi
            } else {
                Registry::Npm
            },
            packages: script.header.dependencies.clone(),
            python: script.header.requires_python.clone().filter(|_| is_python),
            installer: self.installer.clone(),
            server: None,
        };
        let needs_nothing = wanted.packages.is_empty() && wanted.python.is_none();
        let mut environment = None;
        let mut copy;
        if is_python {
            let found = if needs_nothing {
                runtime::python().await
            } else {
                None
            };
            let python = match found {
                Some(python) => python,
                None => environment
                    .insert(self.install(&wanted, runnable, workers).await?)
                    .python(),
            };
            runnable.use_python(&python, environment.as_ref()).await?;
            copy = private_copy(script, workers.cache.clone()).await?;
        } else {
            let node = match needs_nothing {
                true => runtime::node(None).await?,
                false => {
                    environment
                        .insert(self.install(&wanted, runnable, workers).await?)
                        .node()
                        .await?
                }
            };
            runnable.use_interpreter(&node.executable).await;
            // Node finds a file's packages in the folders above it.
            copy = private_copy(
                script,
                environment
                    .as_ref()
                    .map_or(workers.cache.clone(), Environment::files),
            )
            .await?;
            match (script.language, &node.typescript_options) {
                (Language::TypeScript, Some(options)) => {
                    runnable.words.extend(options.iter().map(OsString::from))
                }
                (Language::TypeScript, None) => {
                    copy.0 = strip_types::compile(&copy.0, &node, &self.environments).await?
                }
                _ => {}
            }
        }
        runnable.words.push(copy.0.clone().into());
        runnable.read.push(copy.1.path().to_owned());
        (runnable.copy, runnable.environment) = (Some(copy), environment);
        Ok(())
    }

    async fn install(
        &self,
        wanted: &Requirements,
        runnable: &mut Runnable,
        workers: &Workers,
    ) -> Result<Environment> {
        let on_install = || {
            workers.report_progress(&format!(
                "installing the packages of {}",
                self.grants.subject()
            ));
            if let (Some(_), Some(all)) = (
                self.script(),
                self.environments.parent().map(Path::to_owned),
            ) {
                tokio::task::spawn_blocking(move || Environment::sweep(&all));
            }
        };
        let environment = Environment::ensure(&self.environments, wanted, on_install).await;
        let environment = environment.context("cannot install its packages")?;
        runnable.read.push(environment.files());
        runnable
            .search_path
            .push(environment.programs(wanted.registry));
        Ok(environment)
    }
}

impl Runnable {
    async fn use_interpreter(&mut self, executable: &Path) {
        self.words.push(executable.into());
        self.search_path
            .extend(executable.parent().map(Path::to_owned));
        let executable = executable.to_owned();
        self.read.extend(
            os::blocking(move || {
                let programs = runtime::interpreter_of(&executable)
                    .into_iter()
                    .chain([executable]);
                Vec::from_iter(programs.flat_map(|file| runtime::files_of(&file)))
            })
            .await,
        );
    }

    async fn use_python(&mut self, python: &Path, environment: Option<&Environment>) -> Result<()> {
        self.use_interpreter(python).await;
        self.words.extend(["-u", "-X", "utf8"].map(OsString::from));
        // The packages are read-only, since uv shares their files with its cache. Without somewhere to
        // keep bytecode, each start would compile them again.
        if let Some(environment) = environment {
            let (bytecode, mut option) = (
                environment.folder.join("bytecode"),
                OsString::from("-Xpycache_prefix="),
            );
            let folder = bytecode.clone();
            os::blocking(|| fs::create_dir_all(folder)).await?;
            option.push(&bytecode);
            self.words.push(option);
            self.write.push(bytecode);
        }
        Ok(())
    }
}

/// Writes a script into a temporary folder under `parent`.
async fn private_copy(script: &Arc<Script>, parent: PathBuf) -> Result<(PathBuf, Scratch)> {
    let script = script.clone();
    let write = move || {
        let _ = scratch::sweep(&parent);
        let folder = Scratch::new(&parent)?;
        // With a hyphen in its name, a script such as `time.py` cannot hide a module of that name.
        let name = format!(
            "plugin-{}.{}",
            script.name,
            script.language.extension_to_run()
        );
        let copy = os::real_path(folder.path()).join(name);
        // Node looks upwards for this file, and would be refused any that it found.
        fs::write(folder.path().join("package.json"), "{}")?;
        fs::write(&copy, &script.text).map(|()| (copy, folder))
    };
    os::blocking(write).await.context("cannot copy it")
}
