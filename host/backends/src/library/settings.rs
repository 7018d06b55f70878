//! Resolves a plugin's settings: the environment, then the config file, then the plugin's default.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, value::to_raw_value};
use zmcp_config::Config;
use zmcp_plugin_api::wire::{Folder, SettingsSpec};
use zmcp_protocol::schema::Schema;

use crate::process::grants::{Grant, Origin, declared_variable};

pub struct Resolved {
    pub values: Map<String, Value>,
    /// The paths in the settings, which the plugin needs access to.
    pub paths: Vec<Grant>,
    /// The environment variables that settings were read from, with their values.
    pub variables: Vec<(String, String)>,
    /// Every variable that a setting can be read from, whether or not it is set.
    pub declared_variables: Vec<String>,
}

pub fn resolve(
    name: &str,
    spec: Option<&SettingsSpec>,
    config: &Config,
) -> Result<Resolved, String> {
    let mut settings = config.plugin(name).settings.clone();
    let (mut grants, mut variables) = (Vec::new(), Vec::new());
    let Some(spec) = spec else {
        return Ok(Resolved {
            values: settings,
            paths: grants,
            variables,
            declared_variables: Vec::new(),
        });
    };
    for (key, rule) in &spec.rules {
        let property = &spec.schema["properties"][key];
        if property.is_null() {
            return Err(format!(
                "it has a rule for the setting `{key}`, which its schema lacks; correct the name"
            ));
        }
        let from_env = rule.env.as_ref().and_then(|variable| {
            declared_variable(variable, config.plugin(name), config)?
                .into_string()
                .ok()
        });
        variables.extend(rule.env.clone().zip(from_env.clone()));
        let written = settings
            .get(key)
            .filter(|value| value.as_array().is_none_or(|list| !list.is_empty()))
            .cloned();
        let (mut value, origin, base) = match (from_env.filter(|text| !text.is_empty()), written) {
            (Some(text), _) => (
                from_text(&text, property),
                Origin::Operator,
                Base::WorkingDirectory,
            ),
            (None, Some(written)) => (written, Origin::Operator, Base::ConfigFile),
            (None, None) => (
                default(rule.default, property, name, config),
                Origin::Plugin,
                Base::ConfigFile,
            ),
        };
        if let Some(access) = rule.access {
            let paths = match &mut value {
                Value::Array(paths) => paths.as_mut_slice(),
                path => std::slice::from_mut(path),
            };
            for path in paths {
                // Skip an empty path, which would resolve to the whole base folder.
                let Some(written) = path.as_str().filter(|path| !path.is_empty()) else {
                    continue;
                };
                let resolved = base.resolve(Path::new(written), config);
                *path = resolved.to_string_lossy().into();
                grants.push(Grant {
                    path: resolved,
                    access,
                    origin,
                });
            }
        }
        if !value.is_null() {
            settings.insert(key.clone(), value);
        }
    }
    let schema =
        Schema::compile(&spec.schema).map_err(|reason| format!("its settings' schema {reason}"))?;
    let json = to_raw_value(&settings).map_err(|error| error.to_string())?;
    schema.check(&json).map_err(|reason| {
        format!(
            "[plugins.{name}.settings] in {} is wrong: {reason}",
            config.file.display()
        )
    })?;
    Ok(Resolved {
        values: settings,
        paths: grants,
        variables,
        declared_variables: spec
            .rules
            .values()
            .filter_map(|rule| rule.env.clone())
            .collect(),
    })
}

/// What a relative path is relative to.
#[derive(Clone, Copy)]
enum Base {
    WorkingDirectory,
    ConfigFile,
}

impl Base {
    fn resolve(self, path: &Path, config: &Config) -> PathBuf {
        match self {
            Self::WorkingDirectory => {
                zmcp_config::absolute(path).unwrap_or_else(|_| path.to_owned())
            }
            Self::ConfigFile => config.resolve(path),
        }
    }
}

/// Parses a variable's text as the property's type. If that fails, it stays a string for the schema
/// to reject.
fn from_text(text: &str, property: &Value) -> Value {
    match property["type"].as_str() {
        Some("array") => text
            .split(';')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(|item| from_text(item, &property["items"]))
            .collect(),
        Some("string") | None => text.into(),
        Some(_) => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    }
}

fn default(folder: Option<Folder>, property: &Value, name: &str, config: &Config) -> Value {
    let folders = match folder {
        Some(Folder::Resources) => config.folders.resources.clone(),
        Some(Folder::Data) => vec![config.data_dir(name)],
        None => return property["default"].clone(),
    };
    let mut folders = folders
        .iter()
        .map(|folder| Value::from(folder.to_string_lossy()));
    if property["type"] == "array" {
        folders.collect()
    } else {
        folders.next().unwrap_or_default()
    }
}
