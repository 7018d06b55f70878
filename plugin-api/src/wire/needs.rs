//! What a plugin declares that it needs, and where its settings come from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a plugin needs beyond its own folders. It is refused everything else.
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
#[serde(default)]
#[non_exhaustive]
pub struct Needs {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub network: bool,
    pub env: Vec<String>,
    pub programs: bool,
    pub untrusted_code: bool,
}

impl Needs {
    pub fn new() -> Self {
        Self::default()
    }

    /// A file, or a folder with all that is in it. The path is absolute, or starts with `~`.
    pub fn read(mut self, path: impl Into<String>) -> Self {
        self.read.push(path.into());
        self
    }

    /// Like [`Needs::read`], and to change too. A path that does not exist is created as a folder,
    /// unless it is named like a file. End it with a slash where a folder's name has a dot.
    pub fn write(mut self, path: impl Into<String>) -> Self {
        self.write.push(path.into());
        self
    }

    /// TCP, UDP and Unix sockets, name lookup, and the system's certificates.
    pub fn network(self) -> Self {
        Self {
            network: true,
            ..self
        }
    }

    /// One of the server's environment variables.
    pub fn env(mut self, name: impl Into<String>) -> Self {
        self.env.push(name.into());
        self
    }

    /// To start the system's programs, which are confined as the plugin is.
    pub fn programs(self) -> Self {
        Self {
            programs: true,
            ..self
        }
    }

    /// To run code that nobody has read, such as a model's. It implies [`Needs::programs`].
    ///
    /// Each call gets a worker of its own and no data folder, and is answered once all that it
    /// started has ended. Where the system cannot enforce the sandbox, calls are refused.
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
    /// By the setting's name.
    #[serde(default)]
    pub rules: BTreeMap<String, SettingRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingRule {
    /// Set where it holds a path, or a list of them.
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
