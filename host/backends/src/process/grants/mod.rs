//! What a plugin is granted: what it declares, unless the operator's config says otherwise.

mod advice;
mod compare;
mod describe;
mod environment;
mod rules;
mod verdict;

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use zmcp_common::{hosts::HostList, os, text::excerpt};
use zmcp_config::{Config, NetworkGrant, PluginConfig};
use zmcp_plugin_api::{Needs, wire::Access};
use zmcp_sandbox::{Network, OuterProxies};

pub use describe::Summary;
pub use environment::declared_variable;

/// For a server that was started with no `PATH`.
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A plugin or an upstream, with what its table in the config says.
pub struct Grantee<'a> {
    /// `plugin` or `upstream`.
    pub kind: &'static str,
    pub name: &'a str,
    pub table: &'a PluginConfig,
    pub is_sandboxed: bool,
    pub data_dir: PathBuf,
}

#[derive(Clone, PartialEq)]
pub struct Grants {
    kind: &'static str,
    name: String,
    is_sandboxed: bool,
    paths: Vec<Grant>,
    pub network: NetworkGrant,
    /// The entries of the plugin's own list of hosts that are ignored, each with the reason.
    invalid_hosts: Vec<String>,
    programs: bool,
    /// Whether the worker turns into an interpreter or another program, in place of loading a library.
    runs_interpreter: bool,
    pub runs_untrusted_code: bool,
    /// What the plugin itself declared, which is what its tools' hints assume.
    declares_network: bool,
    declares_writing: bool,
    pub env: Vec<(String, OsString)>,
    /// Variables that are granted but have no value.
    unset_variables: Vec<String>,
    /// Variables that only its settings are read from.
    setting_variables: Vec<String>,
    /// The operator's proxies, if the plugin has any network.
    pub outer_proxies: OuterProxies,
    /// The operator's variables that name certificates, if the plugin has any network.
    certificates: Vec<(&'static str, Vec<PathBuf>)>,
    /// `None` for untrusted code, and for the worker that only reads the spec.
    pub data_dir: Option<PathBuf>,
    /// Paths that only the operator can grant, each with a description.
    protected: Vec<(PathBuf, &'static str)>,
    /// The folder and the file of the stored secrets, which nobody can grant.
    secret_store: [PathBuf; 2],
    /// Whether a writable folder holds stored secrets, and so cannot be granted as a whole. It is kept
    /// here so that storing the first secret changes these grants, which ends an idle worker.
    is_writing_around_secrets: bool,
    plugin_folders: Vec<PathBuf>,
    /// Whether every refusal is logged, which slows the plugin's use of files.
    reports_denials: bool,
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

impl<'a> Grantee<'a> {
    pub fn plugin(name: &'a str, config: &'a Config) -> Self {
        Self {
            kind: "plugin",
            name,
            table: config.plugin(name),
            is_sandboxed: config.sandboxes_plugin(name),
            data_dir: config.data_dir(name),
        }
    }
}

impl Grants {
    pub fn nothing(grantee: &Grantee, config: &Config) -> Self {
        let store = &config.places.secrets;
        let secret_store = [store.folder(), &store.file()].map(os::real_path);
        let files = config.private_files().into_iter();
        let (plugins, places) = (config.folders.plugins.iter(), &config.places);
        let protected = (files.filter(|file| !file.starts_with(&secret_store[0])))
            .map(|file| (file, "zmcp's config, audit log or trace"))
            .chain(plugins.map(|folder| (os::real_path(folder), "a plugin folder")))
            .chain([
                (os::real_path(&places.cache), "zmcp's cache"),
                (os::real_path(&places.data), "other plugins' data"),
                (
                    os::real_path(&places.environments),
                    "other plugins' packages",
                ),
            ]);
        Self {
            kind: grantee.kind,
            name: grantee.name.to_owned(),
            is_sandboxed: grantee.is_sandboxed,
            paths: Vec::new(),
            network: false.into(),
            invalid_hosts: Vec::new(),
            programs: false,
            runs_interpreter: false,
            runs_untrusted_code: false,
            declares_network: false,
            declares_writing: false,
            env: Vec::new(),
            unset_variables: Vec::new(),
            setting_variables: Vec::new(),
            outer_proxies: OuterProxies::default(),
            certificates: Vec::new(),
            data_dir: None,
            protected: protected.collect(),
            secret_store,
            is_writing_around_secrets: false,
            plugin_folders: config.folders.plugins.clone(),
            reports_denials: false,
        }
    }

    pub fn new(grantee: &Grantee, needs: &Needs, config: &Config) -> Self {
        Self::with_settings(grantee, needs, &[], &[], config)
    }

    /// `held` lists the paths that appear in a library's settings, and `setting_variables` the variables
    /// that those can be read from.
    pub fn with_settings(
        grantee: &Grantee,
        needs: &Needs,
        held: &[Grant],
        setting_variables: &[String],
        config: &Config,
    ) -> Self {
        let own = grantee.table;
        let mut grants = Self {
            paths: granted_paths(own, needs, held, config),
            programs: own.programs.unwrap_or(needs.programs),
            runs_untrusted_code: needs.untrusted_code,
            declares_network: needs.network || !needs.hosts.is_empty(),
            declares_writing: !needs.write.is_empty()
                || held.iter().any(|held| held.access == Access::Write),
            data_dir: (!needs.untrusted_code).then(|| grantee.data_dir.clone()),
            reports_denials: cfg!(target_os = "linux") && tracing::enabled!(tracing::Level::DEBUG),
            ..Self::nothing(grantee, config)
        };
        grants.network = match &own.network {
            Some(chosen) => chosen.clone(),
            None => declared_network(needs, &mut grants.invalid_hosts),
        };
        if !grants.network.is_none() || !grants.is_sandboxed {
            grants.outer_proxies = OuterProxies::read(|name| config.environment.text(name));
            grants.certificates = environment::certificates(&config.environment);
        }
        for variable in own.env.as_ref().unwrap_or(&needs.env) {
            match declared_variable(variable, own, config) {
                Some(value) => grants.env.push((variable.clone(), value)),
                None if config.environment.get(variable).is_none() => {
                    grants.unset_variables.push(variable.clone());
                }
                None => {}
            }
        }
        if own.env.is_none() {
            grants
                .setting_variables
                .extend(setting_variables.iter().cloned());
        }
        let path = env::var_os("PATH").or_else(|| cfg!(unix).then(|| USUAL_PATH.into()));
        let path = path.filter(|_| grants.programs || !own.sandbox);
        grants
            .env
            .extend(path.map(|path| ("PATH".to_owned(), path)));
        grants.is_writing_around_secrets = grants.writes_around_secrets();
        grants
    }

    /// Lets the worker turn into another program, and makes the data folder its home.
    pub fn run_an_interpreter(&mut self) {
        self.runs_interpreter = true;
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// How messages name the grantee, as in "the plugin `hello`".
    pub fn subject(&self) -> String {
        format!("the {} `{}`", self.kind, self.name)
    }

    /// The full name of a key in its table, such as `plugins.hello.read`.
    pub fn setting(&self, key: &str) -> String {
        format!("{}s.{}.{key}", self.kind, self.name)
    }

    /// Whether the worker gets this variable as one of its grants.
    pub fn sets(&self, variable: &str) -> bool {
        self.env.iter().any(|(name, _)| name == variable)
    }

    fn may_execute(&self) -> bool {
        self.programs || self.runs_interpreter
    }

    pub fn is_sandboxed(&self) -> bool {
        self.is_sandboxed
    }

    fn network_mode(&self) -> Network {
        match &self.network {
            NetworkGrant::Any => Network::Any,
            // A proxy with no hosts refuses everything, but learns the name that was asked for.
            _ if self.network.is_none() && !self.reports_denials => Network::None,
            _ if cfg!(feature = "host-lists") => Network::Proxy,
            _ => Network::None,
        }
    }

    /// Returns the paths that are granted with this access and not refused. Blocks.
    fn granted(&self, access: Access) -> impl Iterator<Item = &Path> {
        (self.paths.iter())
            .filter(move |grant| grant.access == access && self.allows(grant))
            .map(|grant| &*grant.path)
    }

    /// Returns the plugin's own paths, and those that the operator's certificate variables name.
    fn all_paths(&self) -> impl Iterator<Item = Grant> {
        let certificates = self.certificates.iter().flat_map(|(_, paths)| paths);
        let certificates = certificates.map(|path| Grant {
            path: path.clone(),
            access: Access::Read,
            origin: Origin::Plugin,
        });
        self.paths.iter().cloned().chain(certificates)
    }
}

fn granted_paths(own: &PluginConfig, needs: &Needs, held: &[Grant], config: &Config) -> Vec<Grant> {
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
                paths.extend(
                    declared.iter().map(|path| {
                        grant(zmcp_config::expand_tilde(Path::new(path)), Origin::Plugin)
                    }),
                );
                paths.extend(held.iter().filter(|held| held.access == access).cloned());
            }
        }
    }
    paths
}

/// A plugin that names hosts gets only those, even if it also asks for the whole network.
fn declared_network(needs: &Needs, invalid: &mut Vec<String>) -> NetworkGrant {
    if needs.hosts.is_empty() {
        return needs.network.into();
    }
    let hosts = needs.hosts.iter().filter_map(|host| {
        let note = |reason| invalid.push(format!("`{}`: {reason}", excerpt(host, 100)));
        host.parse().map_err(note).ok()
    });
    NetworkGrant::Hosts(HostList(hosts.collect()))
}
