//! The permissions that a plugin requests, and the rules for resolving its settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The permissions that a plugin needs in addition to access to its own folders. Everything else is
/// denied.
///
/// ```
/// use zmcp_plugin_api::{Needs, plugin, tool};
///
/// /// Reads the diary.
/// #[tool(read_only)]
/// fn diary() -> std::io::Result<String> {
///     std::fs::read_to_string("/srv/diary/today.txt")
/// }
///
/// plugin!(tools = [diary], needs = Needs::new().read("/srv/diary"));
/// # fn main() {}
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "NeedsJson", into = "NeedsJson")]
#[non_exhaustive]
pub struct Needs {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub network: bool,
    /// If this is not empty, it replaces `network`.
    pub hosts: Vec<String>,
    pub env: Vec<String>,
    pub programs: bool,
    pub untrusted_code: bool,
}

/// In JSON, `network` is a flag or a list of hosts, as it is in the config.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct NeedsJson {
    read: Vec<String>,
    write: Vec<String>,
    network: Option<NetworkJson>,
    env: Vec<String>,
    programs: bool,
    untrusted_code: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum NetworkJson {
    Flag(bool),
    Hosts(Vec<String>),
}

impl From<NeedsJson> for Needs {
    fn from(json: NeedsJson) -> Self {
        let (network, hosts) = match json.network {
            Some(NetworkJson::Hosts(hosts)) => (false, hosts),
            flag => (matches!(flag, Some(NetworkJson::Flag(true))), Vec::new()),
        };
        Self {
            read: json.read,
            write: json.write,
            network,
            hosts,
            env: json.env,
            programs: json.programs,
            untrusted_code: json.untrusted_code,
        }
    }
}

impl From<Needs> for NeedsJson {
    fn from(needs: Needs) -> Self {
        let network = if needs.hosts.is_empty() {
            NetworkJson::Flag(needs.network)
        } else {
            NetworkJson::Hosts(needs.hosts)
        };
        Self {
            read: needs.read,
            write: needs.write,
            network: Some(network),
            env: needs.env,
            programs: needs.programs,
            untrusted_code: needs.untrusted_code,
        }
    }
}

impl Needs {
    pub fn new() -> Self {
        Self::default()
    }

    /// Requests read access to a file, or to a folder and everything in it. The path must be
    /// absolute or start with `~`.
    pub fn read(mut self, path: impl Into<String>) -> Self {
        self.read.push(path.into());
        self
    }

    /// Like [`Needs::read`], but also requests write access. A path that does not exist is created
    /// as a folder, unless its name looks like a file's. If a folder's name contains a dot, end the
    /// path with a slash.
    pub fn write(mut self, path: impl Into<String>) -> Self {
        self.write.push(path.into());
        self
    }

    /// Requests TCP, UDP and Unix sockets, DNS lookups, and the system's certificates. A plugin that
    /// knows which hosts it needs should use [`Needs::host`] instead.
    pub fn network(self) -> Self {
        Self {
            network: true,
            ..self
        }
    }

    /// Requests the network for one host, such as `api.example.com`, `*.example.com` or
    /// `127.0.0.1:8080`. Call it once for each. The plugin then reaches only those hosts, through a
    /// proxy that ordinary HTTP clients find in the environment.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Requests one of the server's environment variables, or the stored secret of that name.
    pub fn env(mut self, name: impl Into<String>) -> Self {
        self.env.push(name.into());
        self
    }

    /// Requests permission to start the system's programs. They run in the same sandbox as the
    /// plugin.
    pub fn programs(self) -> Self {
        Self {
            programs: true,
            ..self
        }
    }

    /// Declares that the plugin runs unreviewed code, such as code that a model wrote. This implies
    /// [`Needs::programs`].
    ///
    /// Each call gets its own worker and no data folder. The reply is sent only after every process
    /// that the call started has exited. If the system cannot enforce the sandbox, calls are
    /// refused.
    pub fn untrusted_code(self) -> Self {
        Self {
            untrusted_code: true,
            ..self.programs()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettingsSpec {
    pub schema: Value,
    /// The rules for individual settings, indexed by the setting's name.
    #[serde(default)]
    pub rules: BTreeMap<String, SettingRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingRule {
    /// The access that the plugin needs, if the setting is a path or a list of paths.
    pub access: Option<Access>,
    pub env: Option<String>,
    pub default: Option<Folder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Folder {
    Resources,
    Data,
}
