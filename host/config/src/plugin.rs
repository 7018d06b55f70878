//! A `[plugins.NAME]` table.

use std::{path::PathBuf, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Map, Value};
use zmcp_common::units::{Size, Timeout};

use super::{NetworkGrant, limits, values};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as [plugins.hello]"
)]
pub struct PluginConfig {
    pub enabled: bool,
    pub timeout: Option<Timeout>,
    #[serde(deserialize_with = "limits::memory")]
    pub memory: Size,
    /// How much one call of untrusted code may write to files.
    pub disk: Size,
    pub sandbox: bool,
    /// Whether a library's panics and crashes are logged with a backtrace, and a debugger may attach.
    pub debug: bool,
    /// This and the next four keys each replace the grant that the plugin asks for.
    #[serde(deserialize_with = "values::paths")]
    pub read: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "values::paths")]
    pub write: Option<Vec<PathBuf>>,
    pub network: Option<NetworkGrant>,
    #[serde(deserialize_with = "values::variable_names")]
    pub env: Option<Vec<String>>,
    pub programs: Option<bool>,
    /// Whether the packages of a script plugin may run code while they are installed.
    pub allow_scripts: bool,
    #[serde(deserialize_with = "values::prefix")]
    pub prefix: Option<String>,
    #[serde(deserialize_with = "values::scopes")]
    pub scopes: Vec<String>,
    #[serde(deserialize_with = "values::table_as_json")]
    pub settings: Map<String, Value>,
}

impl Default for PluginConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            timeout: None,
            memory: Size::mebibytes(2048),
            disk: Size::mebibytes(1024),
            sandbox: true,
            debug: false,
            read: None,
            write: None,
            network: None,
            env: None,
            programs: None,
            allow_scripts: false,
            prefix: None,
            scopes: Vec::new(),
            settings: Map::new(),
        }
    }
}

impl PluginConfig {
    pub fn defaults() -> &'static Self {
        static DEFAULTS: LazyLock<PluginConfig> = LazyLock::new(PluginConfig::default);
        &DEFAULTS
    }

    /// Whether the table sets `debug` and nothing else, which says nothing of what the plugin may do.
    pub fn only_debugs(&self) -> bool {
        let rest = Self {
            debug: false,
            ..self.clone()
        };
        self.debug && rest == *Self::defaults()
    }

    /// Whether the table sets `prefix` and nothing else. A prefix only distinguishes the tools of
    /// two plugins, so such a table has no restriction that a copy of the plugin could bypass.
    pub fn only_renames(&self) -> bool {
        let rest = Self {
            prefix: None,
            ..self.clone()
        };
        self.prefix.is_some() && rest == *Self::defaults()
    }
}
