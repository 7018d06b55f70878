//! The settings in force. A flag overrides an environment variable, which overrides `zmcp.toml`.

mod auth;
mod edit;
mod environment;
mod file;
mod folders;
mod limits;
mod network;
mod paths;
mod patterns;
mod plugin;
mod script_header;
mod secret_store;
mod secrets;
mod server;
mod upstream;
mod values;
mod variables;
mod virtual_tool;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsStr,
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::anyhow;
use zmcp_common::{
    os,
    problem::{Flaw, Problem},
};

use self::file::Mistake;

pub use auth::{AuthConfig, JwtConfig};
pub use environment::{Environment, describe_unset};
pub use folders::Folders;
pub use limits::Limits;
pub use network::NetworkGrant;
pub use paths::{Places, absolute, expand_tilde, from_env};
pub use patterns::Patterns;
pub use plugin::PluginConfig;
pub use script_header::ScriptHeader;
pub use secret_store::{SecretStore, StoredSecrets};
pub use secrets::SecretValues;
pub use server::{Address, Authority, Origin, ServerConfig, SigningKey};
pub use upstream::{Endpoint, UpstreamConfig, WAIT_AT_START};
pub use values::{own_command, quote_key, quote_list, quote_word, web_url};
pub use variables::{escape as escape_variables, replace as replace_variables};
pub use virtual_tool::{Injection, RawName, VirtualTool};

/// What the command line sets.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub file: Option<PathBuf>,
    pub folders: Folders,
    /// The only plugins to serve. An empty list serves them all.
    pub only: Vec<String>,
    pub transport: Option<Transport>,
    pub embedded: Option<Embedded>,
}

/// The settings of a server that is embedded in another program. Such a server takes nothing from a
/// home folder or from the environment.
#[derive(Clone, Debug)]
pub struct Embedded {
    pub name: String,
    pub version: String,
    /// The names of the resolvers that `inject` may use, in addition to the built-in ones.
    pub resolvers: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Stdio,
    /// Without an address, listens on the configured or the default one.
    Http(Option<Address>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub places: Places,
    /// The config file, which need not exist.
    pub file: PathBuf,
    pub has_file: bool,
    source: Source,
    pub environment: Environment,
    pub server: ServerConfig,
    pub folders: Folders,
    pub plugins: BTreeMap<String, PluginConfig>,
    /// The plugins that are off until a mistake in the file is corrected.
    suspended_plugins: BTreeSet<String>,
    pub only: Vec<String>,
    pub upstreams: BTreeMap<String, UpstreamConfig>,
    pub tools: BTreeMap<String, VirtualTool>,
    /// The virtual tools that are off until a mistake is corrected. The raw tools that they wrap
    /// stay hidden.
    suspended_tools: Vec<(String, VirtualTool)>,
    pub auth: AuthConfig,
    pub audit_file: Option<PathBuf>,
    /// From `ZMCP_TRACE`.
    pub trace_file: Option<PathBuf>,
    pub limits: Limits,
    /// The names of the variables that `${NAME}` has read.
    variables: Vec<String>,
    pub secrets: SecretValues,
    /// Whether a configured folder is missing or unusable for now.
    pub awaits_folder: bool,
    /// The non-fatal problems.
    pub problems: Vec<Problem>,
}

/// The text of the config file. Two configs that differ only in their comments are equal.
#[derive(Clone, Default)]
struct Source {
    text: Arc<str>,
    /// Whether its writer still had the file open.
    is_unfinished: bool,
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Source")
    }
}

/// A config as it was read, together with every error that would prevent a server from starting.
struct LoadedConfig {
    config: Config,
    /// Why nothing at all could be read from the file.
    unreadable: Option<Problem>,
    is_empty: bool,
    has_keys: bool,
    mistakes: Vec<Mistake>,
    unusable_folders: Vec<Problem>,
}

impl Config {
    pub fn load(overrides: &Overrides) -> anyhow::Result<Self> {
        let (config, mistakes) = Self::inspect(overrides)?;
        mistakes
            .into_iter()
            .next()
            .map_or(Ok(config), |first| Err(first.into()))
    }

    /// Like [`Self::load`], but returns the fatal mistakes instead of failing on the first one.
    /// Everything that they may affect is turned off, since the defaults may allow more than the
    /// operator intended.
    pub fn inspect(overrides: &Overrides) -> anyhow::Result<(Self, Vec<Problem>)> {
        let mut loaded = Self::read(overrides, None)?;
        loaded.turn_off_affected_entries();
        let in_file = |mistake: Mistake| mistake.flaw.in_file(&loaded.config.file);
        let mistakes = (loaded.unreadable.into_iter())
            .chain(loaded.mistakes.into_iter().map(in_file))
            .chain(loaded.unusable_folders)
            .collect();
        Ok((loaded.config, mistakes))
    }

    /// Returns the config that this one's file would give if it held `text`.
    pub fn with_text(&self, overrides: &Overrides, text: &str) -> anyhow::Result<Self> {
        let mut edited = self.clone();
        (edited.source.text, edited.has_file) = (text.into(), true);
        let loaded = Self::read(overrides, Some(&edited))?;
        let mistake = loaded.mistakes.into_iter().next();
        match loaded
            .unreadable
            .or(mistake.map(|mistake| mistake.flaw.in_file(&self.file)))
        {
            Some(problem) => Err(problem.into()),
            None => Ok(loaded.config),
        }
    }

    /// If `text_of` is given, its text is read again in place of the file.
    fn read(overrides: &Overrides, text_of: Option<&Self>) -> anyhow::Result<LoadedConfig> {
        let (places, uses_home) = (Places::find()?, overrides.embedded.is_none());
        let chosen_file = overrides
            .file
            .clone()
            .or_else(|| paths::from_env("ZMCP_CONFIG").filter(|_| uses_home));
        let file = match &chosen_file {
            Some(file) => paths::absolute(file)?,
            None => places.default_config(),
        };
        // A broken symlink or an inaccessible folder is an error and not an absent file, since the
        // defaults may allow more than the file does.
        let is_absent = file.symlink_metadata().is_err_and(|error| {
            matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            )
        });
        let has_file = text_of.map_or(
            chosen_file.is_some() || uses_home && !is_absent,
            |earlier| earlier.has_file,
        );
        let (mut environment, mut problems) = (Environment::default(), Vec::new());
        if uses_home {
            match places.secrets.read() {
                Ok(stored) => environment.stored = stored,
                Err(problem) => problems.push(problem),
            }
            problems.extend(places.secrets.exposure());
        }
        let resolvers = overrides
            .embedded
            .as_ref()
            .map_or(&[][..], |embedded| &embedded.resolvers);
        let read = || {
            let source = match text_of {
                Some(earlier) => earlier.source.text.clone(),
                None => file::read(&file)?.into(),
            };
            Ok::<_, Flaw>((
                file::parse(&source, &environment, resolvers)?,
                Source {
                    text: source,
                    is_unfinished: false,
                },
            ))
        };
        let ((parsed, source), unreadable) = match has_file.then(read) {
            Some(Ok(read)) => (read, None),
            Some(Err(flaw)) => (Default::default(), Some(flaw.in_file(&file))),
            None => (Default::default(), None),
        };
        let mut written = parsed.file;
        if let Some(Embedded { name, version, .. }) = overrides.embedded.clone() {
            (written.server.name, written.server.version) = (name, version);
        }
        written.server.listen = choose_address(overrides.transport, written.server.listen)?;
        let guessable = guessable_secrets(&written).map(|key| {
            Problem::new(
                &file,
                format!("{key} is short enough to guess; use 32 random characters"),
            )
        });
        problems.extend(parsed.problems.into_iter().map(|flaw| flaw.in_file(&file)));
        problems.extend(guessable);
        let (home, mut unusable_folders) = (uses_home.then_some(&*places.home), Vec::new());
        let mut choose = |name, flags, listed| {
            folders::choose(name, flags, listed, &file, home).report_to(&mut unusable_folders)
        };
        let (flags, listed) = (&overrides.folders, std::mem::take(&mut written.folders));
        let folders = Folders {
            plugins: choose("plugins", &flags.plugins, listed.plugins),
            prompts: choose("prompts", &flags.prompts, listed.prompts),
            resources: choose("resources", &flags.resources, listed.resources),
            skills: choose("skills", &flags.skills, listed.skills),
        };
        let config = Self {
            secrets: SecretValues::of(&written, &parsed.variables, &environment),
            environment,
            source,
            awaits_folder: !unusable_folders.is_empty(),
            audit_file: written
                .audit
                .file
                .map(|audit| paths::relative_to_file(&file, &audit)),
            trace_file: (paths::from_env("ZMCP_TRACE").filter(|_| uses_home))
                .map(|trace| paths::absolute(&trace))
                .transpose()?,
            upstreams: written.upstreams,
            tools: written.tools,
            suspended_tools: Vec::new(),
            auth: written.auth,
            places,
            file,
            has_file,
            server: written.server,
            folders,
            plugins: written.plugins,
            suspended_plugins: BTreeSet::new(),
            only: overrides.only.clone(),
            limits: written.limits,
            variables: parsed
                .variables
                .into_iter()
                .map(|variable| variable.name)
                .collect(),
            problems,
        };
        Ok(LoadedConfig {
            config,
            unreadable,
            is_empty: parsed.is_empty,
            has_keys: parsed.has_keys,
            mistakes: parsed.mistakes,
            unusable_folders,
        })
    }

    /// Returns the plugin's table, or the defaults if the file has none for it.
    pub fn plugin(&self, name: &str) -> &PluginConfig {
        self.plugins.get(name).unwrap_or(PluginConfig::defaults())
    }

    pub fn serves_plugin(&self, name: &str) -> bool {
        self.plugin(name).enabled
            && !self.suspended_plugins.contains(name)
            && (self.only.is_empty() || self.only.iter().any(|only| only == name))
    }

    /// Whether the plugin runs in the sandbox. `sandbox = false` is ignored for a plugin that is
    /// off, because it may still be loaded to read its spec.
    pub fn sandboxes_plugin(&self, name: &str) -> bool {
        self.plugin(name).sandbox || !self.serves_plugin(name)
    }

    /// Whether the config says anything about the plugin of this name.
    pub fn mentions_plugin(&self, name: &str) -> bool {
        (self.plugins.get(name)).is_some_and(|table| !table.only_debugs())
            || self.restricts_plugin(name)
    }

    /// Whether the config restricts this plugin in a way that a copy under another name would
    /// bypass.
    pub fn restricts_plugin(&self, name: &str) -> bool {
        (self.plugins.get(name)).is_some_and(|table| !table.only_renames() && !table.only_debugs())
            || self.suspended_plugins.contains(name)
            || self
                .all_virtual_tools()
                .any(|(_, tool)| tool.from.source == name)
    }

    /// Returns every virtual tool, including the suspended ones, which still hide their raw tools.
    pub fn all_virtual_tools(&self) -> impl Iterator<Item = (&String, &VirtualTool)> {
        let suspended = self.suspended_tools.iter().map(|(name, tool)| (name, tool));
        self.tools.iter().chain(suspended)
    }

    /// The scopes that the plugins' tables require, whether or not those plugins have tools.
    pub fn scopes(&self) -> impl Iterator<Item = &String> {
        self.plugins.values().flat_map(|plugin| &plugin.scopes)
    }

    /// Returns the names of the environment variables that this config reads.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        let upstreams = self.upstreams.values().flat_map(|table| &table.supplied);
        let injected =
            (self.tools.values().chain(upstreams)).flat_map(VirtualTool::injected_variables);
        self.variables.iter().chain(injected)
    }

    pub fn data_dir(&self, plugin: &str) -> PathBuf {
        self.places.data.join(plugin)
    }

    /// Returns the files that may hold secrets, and so are never served. A symlink is listed both
    /// by its own path, with its folder resolved, and by its target.
    pub fn private_files(&self) -> Vec<PathBuf> {
        let real = |file: &PathBuf| {
            let named = file
                .parent()
                .zip(file.file_name())
                .map(|(folder, name)| os::real_path(folder).join(name));
            named.into_iter().chain([os::real_path(file)])
        };
        [
            self.file.clone(),
            self.places.default_config(),
            self.places.secrets.file(),
        ]
        .iter()
        .chain(&self.audit_file)
        .chain(&self.trace_file)
        .flat_map(real)
        .collect()
    }

    /// Whether this value of an environment variable is the signing key or a static token.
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
        paths::relative_to_file(&self.file, path)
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
