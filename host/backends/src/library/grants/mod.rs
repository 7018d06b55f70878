//! What a plugin is granted: what it declares, unless the operator's config says otherwise.

mod advice;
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
use zmcp_config::{Config, NetworkGrant};
use zmcp_plugin_api::{Needs, wire::Access};
use zmcp_sandbox::{Network, OuterProxies};

use super::settings::Resolved;

pub use environment::declared_variable;

/// For a server that was started with no `PATH`.
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone, PartialEq)]
pub struct Grants {
    name: String,
    is_sandboxed: bool,
    paths: Vec<Grant>,
    pub network: NetworkGrant,
    /// The entries of the plugin's own list of hosts that are ignored, each with the reason.
    invalid_hosts: Vec<String>,
    programs: bool,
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

impl Grants {
    pub fn nothing(name: &str, config: &Config) -> Self {
        let store = &config.places.secrets;
        let secret_store = [store.folder(), &store.file()].map(os::real_path);
        let files = config.private_files().into_iter();
        let (plugins, places) = (config.folders.plugins.iter(), &config.places);
        let protected = (files.filter(|file| !file.starts_with(&secret_store[0])))
            .map(|file| (file, "zmcp's config or audit log"))
            .chain(plugins.map(|folder| (os::real_path(folder), "a plugin folder")))
            .chain([
                (os::real_path(&places.cache), "zmcp's cache"),
                (os::real_path(&places.data), "other plugins' data"),
            ]);
        Self {
            name: name.to_owned(),
            is_sandboxed: config.sandboxes_plugin(name),
            paths: Vec::new(),
            network: false.into(),
            invalid_hosts: Vec::new(),
            programs: false,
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

    pub fn new(name: &str, needs: &Needs, settings: &Resolved, config: &Config) -> Self {
        let own = config.plugin(name);
        let mut grants = Self {
            paths: granted_paths(name, needs, &settings.paths, config),
            programs: own.programs.unwrap_or(needs.programs),
            runs_untrusted_code: needs.untrusted_code,
            declares_network: needs.network || !needs.hosts.is_empty(),
            declares_writing: !needs.write.is_empty()
                || settings
                    .paths
                    .iter()
                    .any(|held| held.access == Access::Write),
            data_dir: (!needs.untrusted_code).then(|| config.data_dir(name)),
            reports_denials: tracing::enabled!(tracing::Level::DEBUG),
            ..Self::nothing(name, config)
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
            match declared_variable(variable, name, config) {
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
                .extend(settings.declared_variables.iter().cloned());
        }
        let path = env::var_os("PATH").or_else(|| cfg!(unix).then(|| USUAL_PATH.into()));
        let path = path.filter(|_| grants.programs || !own.sandbox);
        grants
            .env
            .extend(path.map(|path| ("PATH".to_owned(), path)));
        grants.is_writing_around_secrets = grants.writes_around_secrets();
        grants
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

/// `held` lists the paths that appear in the plugin's settings.
fn granted_paths(name: &str, needs: &Needs, held: &[Grant], config: &Config) -> Vec<Grant> {
    let (own, mut paths) = (config.plugin(name), Vec::new());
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
