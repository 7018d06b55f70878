//! The settings in force. A flag beats an environment variable, which beats `zmcp.toml`.

mod auth;
mod file;
mod limits;
mod paths;
mod server;
mod upstream;
mod values;
mod variables;
mod virtual_tool;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
pub use auth::{AuthConfig, JwtConfig};
pub use file::PluginConfig;
pub use limits::{Count, Limits, Size};
pub use paths::{Places, absolute, expand_tilde};
pub use server::{Address, Authority, Origin, ServerConfig, SigningKey, is_loopback};
pub use upstream::{Endpoint, UpstreamConfig, WebTransport};
pub use values::web_url;
pub use virtual_tool::{Injection, RawName, VirtualTool};

use crate::{
    problem::{Problem, Scan},
    sys,
};

/// What the command line sets.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub file: Option<PathBuf>,
    pub folders: Folders,
    /// Serve just these plugins, unless it is empty.
    pub only: Vec<String>,
    pub transport: Option<Transport>,
    pub embedded: Option<Embedded>,
}

/// A server in someone else's program, which takes nothing from a home or the environment.
#[derive(Clone, Debug)]
pub struct Embedded {
    pub name: String,
    pub version: String,
    /// What `inject` may name, beside zmcp's own.
    pub resolvers: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Stdio,
    /// With no address, the configured or the default one.
    Http(Option<Address>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Folders {
    pub plugins: Vec<PathBuf>,
    pub prompts: Vec<PathBuf>,
    pub resources: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub places: Places,
    /// The config file, which need not exist.
    pub file: PathBuf,
    pub has_file: bool,
    pub server: ServerConfig,
    pub folders: Folders,
    pub plugins: BTreeMap<String, PluginConfig>,
    pub only: Vec<String>,
    pub upstreams: BTreeMap<String, UpstreamConfig>,
    pub tools: BTreeMap<String, VirtualTool>,
    pub auth: AuthConfig,
    pub audit_file: Option<PathBuf>,
    pub limits: Limits,
    /// What is wrong without being fatal.
    pub problems: Vec<Problem>,
}

impl Config {
    pub fn load(overrides: &Overrides) -> anyhow::Result<Self> {
        let (config, mistakes) = Self::inspect(overrides)?;
        mistakes
            .into_iter()
            .next()
            .map_or(Ok(config), |first| Err(first.into()))
    }

    /// Goes on past the mistakes that keep a server from starting, and returns them too.
    pub fn inspect(overrides: &Overrides) -> anyhow::Result<(Self, Vec<Problem>)> {
        let (places, uses_home) = (Places::find()?, overrides.embedded.is_none());
        let chosen_file = overrides
            .file
            .clone()
            .or_else(|| paths::from_env("ZMCP_CONFIG").filter(|_| uses_home));
        let file = match &chosen_file {
            Some(file) => paths::absolute(file)?,
            None => places.default_config(),
        };
        let has_file = chosen_file.is_some() || uses_home && file.exists();
        let nothing = || file::Read {
            file: Default::default(),
            problems: Vec::new(),
            mistakes: Vec::new(),
        };
        let resolvers = overrides
            .embedded
            .as_ref()
            .map_or(&[][..], |embedded| &embedded.resolvers);
        let file::Read {
            file: mut written,
            mut problems,
            mut mistakes,
        } = if has_file {
            file::read(&file, resolvers)
        } else {
            nothing()
        };
        if let Some(Embedded { name, version, .. }) = overrides.embedded.clone() {
            (written.server.name, written.server.version) = (name, version);
        }
        written.server.listen = choose_address(overrides.transport, written.server.listen)?;
        problems.extend(guessable_secrets(&written).map(|key| {
            Problem::new(
                &file,
                format!("{key} is short enough to guess; use 32 random characters"),
            )
        }));
        let home = uses_home.then_some(places.home.as_path());
        let mut choose = |name, flags, listed| {
            choose_folders(name, flags, listed, &file, home).report_to(&mut mistakes)
        };
        let folders = Folders {
            plugins: choose(
                "plugins",
                &overrides.folders.plugins,
                written.folders.plugins,
            ),
            prompts: choose(
                "prompts",
                &overrides.folders.prompts,
                written.folders.prompts,
            ),
            resources: choose(
                "resources",
                &overrides.folders.resources,
                written.folders.resources,
            ),
        };
        let config = Self {
            audit_file: written.audit.file.map(|audit| paths::beside(&file, &audit)),
            upstreams: written.upstreams,
            tools: written.tools,
            auth: written.auth,
            places,
            file,
            has_file,
            server: written.server,
            folders,
            plugins: written.plugins,
            only: overrides.only.clone(),
            limits: written.limits,
            problems,
        };
        Ok((config, mistakes))
    }

    /// The defaults, where the file has no table for it.
    pub fn plugin(&self, name: &str) -> &PluginConfig {
        self.plugins.get(name).unwrap_or(PluginConfig::defaults())
    }

    pub fn serves_plugin(&self, name: &str) -> bool {
        self.plugin(name).enabled
            && (self.only.is_empty() || self.only.iter().any(|only| only == name))
    }

    pub fn data_dir(&self, plugin: &str) -> PathBuf {
        self.places.data.join(plugin)
    }

    /// Files that may hold secrets, and so are never served: where each one's name really is, and
    /// where it leads if it is a link.
    pub fn private_files(&self) -> Vec<PathBuf> {
        let real = |file: &PathBuf| {
            let named = file
                .parent()
                .zip(file.file_name())
                .map(|(folder, name)| sys::real_path(folder).join(name));
            named.into_iter().chain([sys::real_path(file)])
        };
        [self.file.clone(), self.places.default_config()]
            .iter()
            .chain(&self.audit_file)
            .flat_map(real)
            .collect()
    }

    /// Whether an environment variable with this value would give one of zmcp's own secrets away.
    pub fn is_secret(&self, value: &OsStr) -> bool {
        let mut keys = self
            .server
            .signing_key
            .iter()
            .map(|key| &key.0)
            .chain(self.auth.static_tokens().iter().map(|each| &each.token));
        let value = value.to_string_lossy();
        keys.any(|key| key.trim() == value.trim())
    }

    /// Resolves a path that is written in the config file.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        paths::beside(&self.file, path)
    }

    /// Puts back what cannot change while the server runs, with a problem for each such change.
    pub fn keep_fixed_parts_of(&mut self, running: &Self) {
        macro_rules! keep {
            ($($table:ident.$key:ident),*) => {$(
                if self.$table.$key != running.$table.$key {
                    self.$table.$key.clone_from(&running.$table.$key);
                    let key = concat!(stringify!($table), ".", stringify!($key));
                    self.problems.push(Problem::new(&self.file, format!("the change to `{key}` needs a restart")));
                }
            )*};
        }
        // A slip must not open the port to everyone.
        if running.auth.is_required() && !self.auth.is_required() {
            self.auth.tokens = Some(Vec::new());
            self.problems.push(Problem::new(
                &self.file,
                "no token is accepted any more; serving HTTP without one needs a restart",
            ));
        }
        keep!(server.listen, server.allowed_origins, server.signing_key);
        keep!(
            limits.message_size,
            limits.calls_in_flight,
            limits.open_streams,
            limits.shutdown_timeout
        );
        keep!(
            limits.connections,
            limits.request_timeout,
            limits.unsent_size,
            limits.sessions,
            limits.session_lifetime
        );
    }
}

fn guessable_secrets(file: &file::File) -> impl Iterator<Item = String> {
    const SHORTEST: usize = 16;
    let is_reachable = file
        .server
        .listen
        .is_some_and(|address| !address.is_loopback());
    let key = file
        .server
        .signing_key
        .iter()
        .filter(|key| key.0.len() < SHORTEST);
    let tokens = file
        .auth
        .static_tokens()
        .iter()
        .filter(move |each| is_reachable && each.token.len() < SHORTEST);
    key.map(|_| "`server.signing_key`".to_owned())
        .chain(tokens.map(|each| format!("the token of `{}`", each.identity.id)))
}

fn choose_address(
    flag: Option<Transport>,
    written: Option<Address>,
) -> anyhow::Result<Option<Address>> {
    let configured = || match env::var("ZMCP_LISTEN")
        .ok()
        .filter(|address| !address.is_empty())
    {
        Some(address) => address
            .parse()
            .map(Some)
            .map_err(|reason| anyhow!("ZMCP_LISTEN: {reason}")),
        None => Ok(written),
    };
    match flag {
        Some(Transport::Stdio) => Ok(None),
        Some(Transport::Http(Some(address))) => Ok(Some(address)),
        Some(Transport::Http(None)) => Ok(Some(configured()?.unwrap_or_default())),
        None => configured(),
    }
}

/// A folder that the user names must exist. The one in the home need not.
fn choose_folders(
    name: &str,
    flags: &[PathBuf],
    listed: Option<Vec<PathBuf>>,
    file: &Path,
    home: Option<&Path>,
) -> Scan<PathBuf> {
    let variable = format!("ZMCP_{}", name.to_uppercase());
    let (folders, origin) = if !flags.is_empty() {
        (flags.to_vec(), "an argument".to_owned())
    } else if let Some(list) = home.and(paths::from_env(&variable)) {
        // An empty entry would mean the working directory.
        (
            env::split_paths(&list).filter(|path| path != "").collect(),
            variable,
        )
    } else if let Some(listed) = listed {
        let folders = listed
            .iter()
            .map(|path| paths::beside(file, path))
            .collect();
        (folders, format!("`folders.{name}` in {}", file.display()))
    } else {
        return Scan {
            entries: home.map(|home| home.join(name)).into_iter().collect(),
            problems: Vec::new(),
        };
    };
    let mut scan = Scan::default();
    for folder in folders {
        let folder = paths::absolute(&folder).unwrap_or(folder);
        let fault = match folder.canonicalize() {
            Ok(real) if scan.entries.contains(&real) => continue,
            Ok(real) if real.is_dir() => Ok(real),
            Ok(_) => Err("is a file; give the folder that holds it".to_owned()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err("does not exist; create it, or correct the path".to_owned())
            }
            Err(error) => Err(format!("cannot be reached: {error}")),
        };
        scan.add(fault.map_err(|fault| {
            Problem::new(
                folder,
                format!("this {name} folder, from {origin}, {fault}"),
            )
        }));
    }
    scan
}
