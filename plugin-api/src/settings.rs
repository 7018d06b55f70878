//! Declares a plugin's settings.

use schemars::JsonSchema;
use serde_json::Value;

use crate::{
    schema,
    wire::{Access, Folder, SettingRule, SettingsSpec},
};

/// The schema of `[plugins.NAME.settings]` in `zmcp.toml`. The host resolves and validates the
/// settings before the plugin starts, and [`Context::settings`](crate::Context::settings) reads
/// them.
///
/// ```
/// use std::path::PathBuf;
/// use zmcp_plugin_api::{Context, Setting, Settings, plugin, tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Config {
///     roots: Vec<PathBuf>,
/// }
///
/// /// Names the folders that are searched.
/// #[tool(read_only)]
/// fn roots(context: &Context) -> Result<Vec<PathBuf>, Box<dyn std::error::Error>> {
///     Ok(context.settings::<Config>()?.roots)
/// }
///
/// plugin!(
///     tools = [roots],
///     settings = Settings::of::<Config>().with(Setting::named("roots").readable().or_resources()),
/// );
/// # fn main() {}
/// ```
pub struct Settings(pub(crate) SettingsSpec);

/// Rules for one setting that its type cannot express, such as an environment variable that
/// overrides it.
pub struct Setting {
    name: String,
    rule: SettingRule,
}

impl Settings {
    /// Derives the schema from `T`. The host rejects any setting that is not a field of `T`.
    pub fn of<T: JsonSchema>() -> Self {
        Self::with_schema(schema::closed(schema::of_arguments::<T>()))
    }

    pub fn with_schema(schema: Value) -> Self {
        Self(SettingsSpec {
            schema,
            rules: Default::default(),
        })
    }

    pub fn with(mut self, setting: Setting) -> Self {
        self.0.rules.insert(setting.name, setting.rule);
        self
    }
}

impl Setting {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            rule: SettingRule::default(),
        }
    }

    /// Declares that the setting is a path or a list of paths that the plugin needs to read. The
    /// plugin receives them as absolute paths.
    pub fn readable(mut self) -> Self {
        self.rule.access = Some(Access::Read);
        self
    }

    /// Like [`Setting::readable`], but the plugin also needs to write to the paths.
    pub fn writable(mut self) -> Self {
        self.rule.access = Some(Access::Write);
        self
    }

    /// Names an environment variable that overrides the value in `zmcp.toml`. In the variable, the
    /// items of a list are separated by `;`.
    pub fn env(mut self, variable: impl Into<String>) -> Self {
        self.rule.env = Some(variable.into());
        self
    }

    /// Makes the setting default to the server's resource folders.
    pub fn or_resources(mut self) -> Self {
        self.rule.default = Some(Folder::Resources);
        self
    }

    /// Makes the setting default to the plugin's data folder.
    pub fn or_data_dir(mut self) -> Self {
        self.rule.default = Some(Folder::Data);
        self
    }
}
