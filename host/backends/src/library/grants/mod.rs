//! What a plugin is granted: what it declares, unless the operator's config says otherwise.

mod describe;
mod paths;

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use zmcp_common::os;
use zmcp_config::Config;
use zmcp_plugin_api::{Needs, files, wire::Access};
use zmcp_sandbox::Confinement;

pub use paths::PathStates;

#[derive(Clone, PartialEq)]
pub struct Grants {
    is_sandboxed: bool,
    paths: Vec<Grant>,
    network: bool,
    programs: bool,
    pub runs_untrusted_code: bool,
    /// What the plugin itself declared, which is what its tools' hints assume.
    declares_network: bool,
    declares_writing: bool,
    pub env: Vec<(String, OsString)>,
    /// Variables that are granted, but are not set in the server's environment.
    unset_env: Vec<String>,
    /// `None` for untrusted code, and for the worker that only reads the spec.
    pub data_dir: Option<PathBuf>,
    /// Paths that a plugin must not reach, each with a description. Landlock cannot exclude a path
    /// from a grant, so a grant that overlaps one of these is refused entirely.
    protected: Vec<(PathBuf, &'static str)>,
    plugin_folders: Vec<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub struct Grant {
    pub path: PathBuf,
    pub access: Access,
    pub origin: Origin,
}

/// Who chose a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Plugin,
    Operator,
}

/// Whether a grant is allowed. A reason is a phrase about the path: "is not an absolute path".
enum Verdict {
    Fine,
    Risky(String),
    Refused(String),
}

impl Grants {
    pub fn nothing(name: &str, config: &Config) -> Self {
        let mut protected: Vec<_> = config
            .private_files()
            .into_iter()
            .map(|file| (file, "zmcp's config or audit log"))
            .collect();
        protected.extend(
            config
                .folders
                .plugins
                .iter()
                .map(|folder| (os::real_path(folder), "a plugin folder")),
        );
        protected.push((os::real_path(&config.places.cache), "zmcp's cache"));
        protected.push((os::real_path(&config.places.data), "other plugins' data"));
        Self {
            is_sandboxed: config.sandboxes_plugin(name),
            paths: Vec::new(),
            network: false,
            programs: false,
            runs_untrusted_code: false,
            declares_network: false,
            declares_writing: false,
            env: Vec::new(),
            unset_env: Vec::new(),
            data_dir: None,
            protected,
            plugin_folders: config.folders.plugins.clone(),
        }
    }

    /// `held` lists the paths that appear in the plugin's settings.
    pub fn new(name: &str, needs: &Needs, held: &[Grant], config: &Config) -> Self {
        let own = config.plugin(name);
        let mut paths = Vec::new();
        for (access, chosen, declared) in [
            (Access::Read, &own.read, &needs.read),
            (Access::Write, &own.write, &needs.write),
        ] {
            let grant = |path, origin| Grant {
                path,
                access,
                origin,
            };
            match chosen {
                Some(chosen) => paths.extend(
                    chosen
                        .iter()
                        .map(|path| grant(config.resolve(path), Origin::Operator)),
                ),
                None => {
                    paths.extend(declared.iter().map(|path| {
                        grant(zmcp_config::expand_tilde(Path::new(path)), Origin::Plugin)
                    }));
                    paths.extend(held.iter().filter(|held| held.access == access).cloned());
                }
            }
        }
        let programs = own.programs.unwrap_or(needs.programs);
        let variables = own.env.as_ref().unwrap_or(&needs.env).iter();
        let unset_env = variables
            .clone()
            .filter(|variable| config.environment.get(variable).is_none())
            .cloned()
            .collect();
        let mut env: Vec<_> = variables
            .filter_map(|variable| {
                Some((variable.clone(), declared_variable(variable, name, config)?))
            })
            .collect();
        env.extend(
            env::var_os("PATH")
                .filter(|_| programs || !own.sandbox)
                .map(|path| ("PATH".to_owned(), path)),
        );
        let (network, data_dir) = (
            own.network.unwrap_or(needs.network),
            (!needs.untrusted_code).then(|| config.data_dir(name)),
        );
        Self {
            paths,
            network,
            programs,
            runs_untrusted_code: needs.untrusted_code,
            declares_network: needs.network,
            declares_writing: !needs.write.is_empty()
                || held.iter().any(|held| held.access == Access::Write),
            env,
            unset_env,
            data_dir,
            ..Self::nothing(name, config)
        }
    }

    pub fn is_sandboxed(&self) -> bool {
        self.is_sandboxed
    }

    /// Returns warnings about refused paths, and about configured paths that look risky or
    /// mistaken.
    pub fn remarks(&self, name: &str) -> Vec<String> {
        let remark = |grant: Grant| {
            let (path, key) = (
                grant.path.display(),
                if grant.access == Access::Read {
                    "read"
                } else {
                    "write"
                },
            );
            Some(match self.verdict(&grant) {
                Verdict::Fine | Verdict::Risky(_) if self.is_missing_file(&grant) => format!(
                    "it may write {path}, which does not exist and is named like a file; to let it create the file, grant its folder, {folder:?}, or if it is a folder, end it with a slash",
                    folder = grant.path.parent().unwrap_or(&grant.path)
                ),
                Verdict::Fine
                    if grant.origin == Origin::Operator
                        && grant.access == Access::Read
                        && !grant.path.exists() =>
                {
                    format!("it may read {path}, which does not exist")
                }
                Verdict::Fine => return None,
                Verdict::Risky(risk) => {
                    format!("it may {key} {path}, as configured, although that {risk}")
                }
                Verdict::Refused(reason) if grant.origin == Origin::Operator => {
                    format!("it may not {key} {path}, which {reason}")
                }
                Verdict::Refused(reason) => {
                    format!(
                        "it may not {key} {path}, which {reason}; to allow it, set `plugins.{name}.{key}` in zmcp.toml"
                    )
                }
            })
        };
        self.all_paths()
            .filter(|_| self.is_sandboxed)
            .filter_map(remark)
            .collect()
    }

    /// Call this after [`Grants::confinement`], which may create some of the paths. Blocks.
    pub fn path_states(&self) -> PathStates {
        let granted = self.paths.iter().map(|grant| &*grant.path);
        PathStates::of(granted.filter(|_| self.is_sandboxed), self.ignore_files())
    }

    /// Returns the ignore files above each folder that the plugin may read. They say what in that
    /// folder is private, and [`files::list`] lists nothing unless it can read them.
    fn ignore_files(&self) -> Vec<PathBuf> {
        let readable = (self.paths.iter()).filter(|grant| {
            self.is_sandboxed
                && !self.runs_untrusted_code
                && grant.path.is_dir()
                && self.allows(grant)
        });
        readable
            .flat_map(|grant| files::enclosing_ignore_files(&os::real_path(&grant.path)))
            .collect()
    }

    /// Whether a writable path is missing and looks like a file. It must not be created as a
    /// folder, which would stop any program from creating the file.
    fn is_missing_file(&self, grant: &Grant) -> bool {
        grant.access == Access::Write
            && !grant.path.exists()
            && Some(&grant.path) != self.data_dir.as_ref()
            && paths::is_named_like_a_file(&grant.path)
    }

    /// Builds the sandbox rules, and creates any missing writable folders. Symlinks are resolved
    /// again for each worker, since the previous worker may have changed them. Blocks.
    pub fn confinement(&self, scratch: Option<&Path>) -> Option<Confinement> {
        let mut confinement = Confinement {
            network: self.network,
            programs: self.programs,
            runs_untrusted_code: self.runs_untrusted_code,
            ..Confinement::default()
        };
        for grant in self.all_paths() {
            if grant.access == Access::Write
                && !grant.path.exists()
                && self.allows(&grant)
                && !self.is_missing_file(&grant)
            {
                let _ = fs::create_dir_all(&grant.path);
            }
            // Check both the written and the resolved path, in case a symlink changed in between.
            let Ok(real) = grant.path.canonicalize() else {
                continue;
            };
            if self.allows(&grant)
                && (real == grant.path
                    || self.allows(&Grant {
                        path: real.clone(),
                        ..grant
                    }))
            {
                if grant.access == Access::Read {
                    &mut confinement.read
                } else {
                    &mut confinement.write
                }
                .push(real);
            }
        }
        let ignore_files = self.ignore_files().into_iter();
        // If one is replaced by a symlink, the worker rejects it when it enters the sandbox.
        confinement
            .read
            .extend(ignore_files.filter(|file| file.is_file()));
        confinement.write.extend(
            self.data_dir
                .as_deref()
                .into_iter()
                .chain(scratch)
                .map(os::real_path),
        );
        self.is_sandboxed.then_some(confinement)
    }

    fn all_paths(&self) -> impl Iterator<Item = Grant> {
        let system = zmcp_sandbox::system_paths(self.network, self.programs).into_iter();
        system
            .map(|path| Grant {
                path: path.into(),
                access: Access::Read,
                origin: Origin::Plugin,
            })
            .chain(self.paths.iter().cloned())
    }

    fn allows(&self, grant: &Grant) -> bool {
        !matches!(self.verdict(grant), Verdict::Refused(_))
    }

    fn verdict(&self, grant: &Grant) -> Verdict {
        if !grant.path.is_absolute() {
            return Verdict::Refused("is not an absolute path".to_owned());
        }
        if grant.origin == Origin::Operator && self.has_writable_link(&grant.path, 0) {
            return Verdict::Refused(
                "goes through a link that the plugin can change; give the real path".to_owned(),
            );
        }
        match (
            self.protected_in(&os::real_path(&grant.path), grant.access),
            grant.origin,
        ) {
            (None, _) => Verdict::Fine,
            (Some(what), Origin::Operator) => Verdict::Risky(format!("reaches {what}")),
            (Some(what), Origin::Plugin) => Verdict::Refused(format!("reaches {what}")),
        }
    }

    fn protected_in(&self, real: &Path, access: Access) -> Option<&'static str> {
        if let Some((_, what)) = self
            .protected
            .iter()
            .find(|(protected, _)| protected.starts_with(real) || real.starts_with(protected))
        {
            return self
                .data_dir
                .as_ref()
                .is_none_or(|own| !real.starts_with(os::real_path(own)))
                .then_some(what);
        }
        // A plugin's file may be a link into the folder that it is built in.
        let mut libraries = self
            .plugin_folders
            .iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        let is_reached = |library: fs::DirEntry| {
            library.path().read_link().is_ok_and(|to| {
                os::real_path(&library.path().with_file_name("").join(to)).starts_with(real)
            })
        };
        (access == Access::Write && libraries.any(is_reached)).then_some("a plugin's library")
    }

    /// Whether resolving `path` follows a symlink in a folder that the plugin can write to.
    fn has_writable_link(&self, path: &Path, depth: usize) -> bool {
        let written = self
            .paths
            .iter()
            .filter(|grant| grant.access == Access::Write)
            .map(|grant| &grant.path);
        let is_writable = |folder: &Path| {
            written
                .clone()
                .chain(&self.data_dir)
                .any(|own| os::real_path(folder).starts_with(os::real_path(own)))
        };
        let mut links = path
            .ancestors()
            .filter_map(|step| Some((step.parent()?, step.read_link().ok()?)));
        links.any(|(folder, target)| {
            depth > os::MAX_LINKS
                || is_writable(folder)
                || self.has_writable_link(&folder.join(target), depth + 1)
        })
    }
}

/// Returns the value of an environment variable that a plugin asks for, if it is allowed to see it.
pub fn declared_variable(variable: &str, plugin: &str, config: &Config) -> Option<OsString> {
    let value = config.environment.get(variable)?;
    match &config.plugin(plugin).env {
        Some(chosen) => chosen
            .iter()
            .any(|chosen| chosen == variable)
            .then_some(value),
        None => (!config.is_secret(&value)).then_some(value),
    }
}
