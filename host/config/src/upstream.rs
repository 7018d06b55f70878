//! An `[upstreams.NAME]` table.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use http::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};
use url::Url;
use zmcp_common::{
    secrets::rule,
    units::{Size, Timeout},
};
use zmcp_protocol::{OAuthClient, WebTransport};

use super::{
    Environment, Injection, NetworkGrant, Patterns, PluginConfig, RawName, VirtualTool, limits,
    values,
};

/// How long the first lists wait for a server that has none in the cache. Some clients give up on a
/// server whose lists take two seconds.
pub const WAIT_AT_START: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as [upstreams.orders]"
)]
pub struct UpstreamConfig {
    pub enabled: bool,

    url: Option<String>,
    transport: Option<WebTransport>,
    pub headers: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    pub cookies: bool,
    pub oauth: OAuthClient,

    command: Command,
    /// These two are read only so that one message can explain a table in a client's format.
    args: Option<IgnoredAny>,
    r#type: Option<IgnoredAny>,
    #[serde(deserialize_with = "variables")]
    pub env: BTreeMap<String, String>,
    pub folder: Option<PathBuf>,
    pub allow_scripts: bool,

    sandbox: Option<bool>,
    #[serde(deserialize_with = "values::paths")]
    read: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "values::paths")]
    write: Option<Vec<PathBuf>>,
    network: Option<NetworkGrant>,
    programs: Option<bool>,
    #[serde(deserialize_with = "some_memory")]
    memory: Option<Size>,

    pub client_name: Option<String>,
    pub client_version: Option<String>,
    pub timeout: Option<Timeout>,
    pub connect_timeout: Timeout,
    pub wait_at_start: Timeout,
    pub idle: Option<Timeout>,

    pub expose: Patterns,
    pub hide: Patterns,
    /// Whether its prompts, resources, log messages and instructions are served too.
    pub forward: bool,
    #[serde(deserialize_with = "values::prefix")]
    pub prefix: Option<String>,
    #[serde(deserialize_with = "values::scopes")]
    pub scopes: Vec<String>,
    #[serde(deserialize_with = "values::table_as_json")]
    fixed: Map<String, Value>,
    inject: BTreeMap<String, Injection>,
    /// `fixed` and `inject`, as a virtual tool has them. `None` if both are empty.
    #[serde(skip)]
    pub supplied: Option<VirtualTool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "write a list of strings, as in [\"npx\", \"-y\", \"some-server\"]"
)]
enum Command {
    Words(Vec<String>),
    /// As a client's config has it.
    Text(String),
}

/// How an upstream is reached: at a URL, or by starting a program.
pub enum Endpoint<'a> {
    Web {
        url: Url,
        headers: HeaderMap,
        transport: Option<WebTransport>,
    },
    Program {
        command: &'a [String],
        env: &'a BTreeMap<String, String>,
    },
}

impl Default for UpstreamConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            url: None,
            transport: None,
            headers: BTreeMap::new(),
            query: BTreeMap::new(),
            cookies: false,
            oauth: OAuthClient::default(),
            command: Command::Words(Vec::new()),
            args: None,
            r#type: None,
            env: BTreeMap::new(),
            folder: None,
            allow_scripts: false,
            sandbox: None,
            read: None,
            write: None,
            network: None,
            programs: None,
            memory: None,
            client_name: None,
            client_version: None,
            timeout: None,
            connect_timeout: Timeout::seconds(30),
            wait_at_start: Timeout(WAIT_AT_START),
            idle: None,
            expose: Patterns::default(),
            hide: Patterns::default(),
            forward: false,
            prefix: None,
            scopes: Vec::new(),
            fixed: Map::new(),
            inject: BTreeMap::new(),
            supplied: None,
        }
    }
}

impl UpstreamConfig {
    /// Validates the connection keys. The error says which keys conflict, and never quotes a value.
    pub fn endpoint(&self) -> Result<Endpoint<'_>, String> {
        let (Command::Words(command), None) = (&self.command, self.args) else {
            return Err("write the program and its arguments as one list, with no `args`, as in command = [\"npx\", \"-y\", \"some-server\"]; `zmcp import` converts a client's config".to_owned());
        };
        if self.r#type.is_some() {
            return Err("remove `type`, since `url` or `command` says which kind it is".to_owned());
        }
        let has_program_keys = !self.env.is_empty()
            || self.folder.is_some()
            || self.allow_scripts
            || self.is_sandboxed();
        let has_web_keys = self.transport.is_some()
            || self.oauth != OAuthClient::default()
            || self.cookies
            || !self.headers.is_empty()
            || !self.query.is_empty();
        let mut url = match (&self.url, command.is_empty()) {
            (Some(_), false) | (None, true) => {
                return Err("give either `url` or `command`".to_owned());
            }
            (None, false) if has_web_keys => {
                return Err("`transport`, `headers`, `query`, `cookies` and `oauth` go with `url`; a `command` takes `env`".to_owned());
            }
            (None, false) => {
                return Ok(Endpoint::Program {
                    command,
                    env: &self.env,
                });
            }
            (Some(_), true) if has_program_keys => {
                return Err("`env`, `folder`, `allow_scripts` and the sandbox's keys go with `command`; zmcp cannot confine a remote server".to_owned());
            }
            (Some(url), true) => {
                values::web_url(url).map_err(|reason| format!("`url`: {reason}"))?
            }
        };
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let header = |(name, value): (&String, &String)| {
            let parsed = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value.trim()).ok());
            parsed.ok_or_else(|| {
                format!("the header `{name}` needs a plain name, and a value on one line")
            })
        };
        let headers = self.headers.iter().map(header).collect::<Result<_, _>>()?;
        Ok(Endpoint::Web {
            url,
            headers,
            transport: self.transport,
        })
    }

    pub fn is_sandboxed(&self) -> bool {
        let has_grants = self.read.is_some()
            || self.write.is_some()
            || self.network.is_some()
            || self.programs.is_some()
            || self.memory.is_some();
        let is_package = (self.words().first())
            .is_some_and(|first| first.starts_with("npm:") || first.starts_with("pypi:"));
        self.sandbox.unwrap_or(has_grants || is_package)
    }

    /// Returns its URL, or the words of its command.
    pub fn address(&self) -> Vec<&str> {
        let words = self.url.iter().chain(self.words());
        words.map(String::as_str).collect()
    }

    fn words(&self) -> &[String] {
        match &self.command {
            Command::Words(words) => words,
            Command::Text(_) => &[],
        }
    }

    /// Returns a text that changes with each key that may change what the server lists.
    pub fn identity(&self) -> String {
        let web = (
            &self.url,
            self.transport,
            &self.headers,
            &self.query,
            &self.oauth,
        );
        let program = (&self.command, &self.env, &self.folder, self.grants());
        format!(
            "{:?}",
            (
                web,
                program,
                &self.client_name,
                &self.client_version,
                self.forward
            )
        )
    }

    /// Returns the sandbox's keys as a plugin's table would have them.
    pub fn grants(&self) -> PluginConfig {
        let defaults = PluginConfig::default();
        PluginConfig {
            sandbox: self.is_sandboxed(),
            read: self.read.clone(),
            write: self.write.clone(),
            network: self.network.clone(),
            // Servers are not written to declare this, and what they start is confined with them.
            programs: Some(self.programs.unwrap_or(true)),
            memory: self.memory.unwrap_or(defaults.memory),
            allow_scripts: self.allow_scripts,
            ..defaults
        }
    }

    pub(super) fn read_supplied(&mut self, name: &str, environment: &Environment) {
        if self.fixed.is_empty() && self.inject.is_empty() {
            return;
        }
        let mut supplied = VirtualTool::wrapping(RawName {
            source: name.to_owned(),
            tool: "*".to_owned(),
        });
        (supplied.fixed, supplied.inject) = (self.fixed.clone(), self.inject.clone());
        supplied.read_variables(environment);
        self.supplied = Some(supplied);
    }

    pub(super) fn secrets(&self, environment: &Environment) -> Vec<String> {
        let supplied = self.supplied.iter();
        let named = self.headers.iter().chain(&self.query).chain(&self.env);
        named
            .flat_map(|(name, value)| rule::in_value(name, value))
            .chain(self.url.iter().flat_map(|url| rule::in_value("url", url)))
            .chain(rule::in_command(self.words()))
            .chain(self.oauth.client_secret.clone())
            .chain(supplied.flat_map(|supplied| supplied.secrets(environment)))
            .collect()
    }
}

/// A plugin's `env` is a list of names, which people also try here.
fn variables<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "write a table of strings, as in { HOME = \"${HOME}\" }"
    )]
    enum Variables {
        Table(BTreeMap<String, String>),
    }
    Variables::deserialize(deserializer).map(|Variables::Table(all)| all)
}

fn some_memory<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Size>, D::Error> {
    limits::memory(deserializer).map(Some)
}
