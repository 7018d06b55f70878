//! Resolves a plugin's settings: the environment, then the config file, then the plugin's default.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json, value::to_raw_value};
use zmcp_common::secrets::{Secrets, rule};
use zmcp_config::Config;
use zmcp_plugin_api::wire::{Folder, SettingsSpec, Spec};
use zmcp_protocol::schema::{Parameter, Schema};

use crate::{
    plugins::Setting,
    process::grants::{Grant, Grantee, Grants, Origin, declared_variable},
};

/// What a library gets under one config.
pub struct Resolved {
    pub values: Map<String, Value>,
    /// These include the paths in its settings.
    pub grants: Grants,
    /// The names of the variables whose values it gets, directly or as settings.
    pub variables: Vec<String>,
    pub secrets: Secrets,
    /// Why it cannot run with these settings.
    pub mistake: Option<String>,
}

/// The settings, and what they were read from.
#[derive(Default)]
struct Settings {
    values: Map<String, Value>,
    paths: Vec<Grant>,
    variables: Vec<(String, String)>,
}

/// Blocks.
pub fn resolve(name: &str, spec: &Spec, config: &Config) -> Resolved {
    let mut settings = Settings {
        values: config.plugin(name).settings.clone(),
        ..Settings::default()
    };
    let mistake = spec.settings.as_ref().and_then(|spec| {
        apply_rules(name, spec, config, &mut settings);
        check(name, spec, config, &settings.values).err()
    });
    let rules = spec.settings.iter().flat_map(|spec| spec.rules.values());
    let declared_variables = Vec::from_iter(rules.filter_map(|rule| rule.env.clone()));
    let grants = Grants::with_settings(
        &Grantee::plugin(name, config),
        &spec.needs,
        &settings.paths,
        &declared_variables,
        config,
    );
    let granted = (grants.env.iter())
        .map(|(variable, value)| (variable.clone(), value.to_string_lossy().into_owned()));
    let variables: Vec<(String, String)> = granted.chain(settings.variables).collect();
    let secrets = (config.secrets.given_to(name).cloned())
        .chain(rule::in_members(&settings.values))
        .chain(
            (variables.iter())
                .flat_map(|(variable, value)| config.environment.secrets_in(variable, value)),
        )
        .collect();
    Resolved {
        values: settings.values,
        grants,
        variables: variables.into_iter().map(|(name, _)| name).collect(),
        secrets,
        mistake,
    }
}

fn apply_rules(name: &str, spec: &SettingsSpec, config: &Config, resolved: &mut Settings) {
    let Settings {
        values: settings,
        paths: grants,
        variables,
    } = resolved;
    for (key, rule) in &spec.rules {
        let property = &spec.schema["properties"][key];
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
}

fn check(
    name: &str,
    spec: &SettingsSpec,
    config: &Config,
    values: &Map<String, Value>,
) -> Result<(), String> {
    if let Some(key) = (spec.rules.keys()).find(|key| spec.schema["properties"][key].is_null()) {
        return Err(format!(
            "it has a rule for the setting `{key}`, which its schema lacks; correct the name"
        ));
    }
    let schema =
        Schema::compile(&spec.schema).map_err(|reason| format!("its settings' schema {reason}"))?;
    // That is how the block to paste has it, and it grants nothing.
    let is_left_empty = |setting: &Parameter| {
        let is_path = spec
            .rules
            .get(setting.name)
            .is_some_and(|rule| rule.access.is_some() && rule.default.is_none());
        is_path && setting.is_required && values.get(setting.name).is_some_and(|path| path == "")
    };
    let empty = Parameter::all_of(&spec.schema)
        .into_iter()
        .find(is_left_empty);
    let json = to_raw_value(values).map_err(|error| error.to_string())?;
    let checked = empty.map_or_else(
        || schema.check(&json),
        |setting| Err(format!("`{}` is empty, and must be a path", setting.name)),
    );
    checked.map_err(|reason| {
        format!(
            "[plugins.{name}.settings] in {} is wrong: {reason}; `{} plugins {name}` shows its settings",
            config.file.display(),
            zmcp_config::own_command()
        )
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

/// Describes each setting for a person. `resolved` is what the settings are now.
pub fn describe(spec: &SettingsSpec, resolved: &Resolved) -> Vec<Setting> {
    let describe = |parameter: Parameter| {
        let rule = spec.rules.get(parameter.name).cloned().unwrap_or_default();
        Setting {
            name: parameter.name.to_owned(),
            r#type: parameter.kind(),
            description: parameter.description().to_owned(),
            required: parameter.is_required && rule.default.is_none(),
            default: parameter.keyword("default").cloned(),
            default_folder: rule.default,
            variable: rule.env,
            access: rule.access,
            is_set: resolved
                .values
                .get(parameter.name)
                .is_some_and(|value| value != ""),
            example: example(parameter),
        }
    };
    Parameter::all_of(&spec.schema)
        .into_iter()
        .map(describe)
        .collect()
}

/// Returns a value of the right type, for a person to replace.
fn example(parameter: Parameter) -> Value {
    let given = parameter
        .keyword("default")
        .or(parameter.choices().first().copied());
    given
        .cloned()
        .unwrap_or_else(|| match parameter.types().first().copied() {
            Some("array") => json!([]),
            Some("object") => json!({}),
            Some("boolean") => json!(false),
            Some("integer" | "number") => parameter.keyword("minimum").cloned().unwrap_or(json!(0)),
            _ => json!(""),
        })
}
