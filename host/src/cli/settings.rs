//! Shows a plugin's settings, as a block to paste into `zmcp.toml`.

use anyhow::Result;
use serde::Serialize;
use toml_edit::ser::ValueSerializer;
use zmcp_backends::plugins::Setting;
use zmcp_client::terminal::one_line;
use zmcp_config::{Config, escape_variables, quote_key};
use zmcp_plugin_api::wire::{Access, Folder};

use super::say;

pub fn show(plugin: &str, settings: &[Setting], config: &Config, indent: &str) -> Result<()> {
    if settings.is_empty() {
        return Ok(());
    }
    say(format!(
        "{indent}Its settings go in {}:",
        config.file.display()
    ))?;
    say(format!(
        "{indent}  [plugins.{}.settings]",
        quote_key(plugin)
    ))?;
    for setting in settings {
        // A plugin's own text must stay within its comment.
        say(format!("{indent}  # {}", one_line(&explain(setting))))?;
        let comment = if setting.required && !setting.is_set {
            ""
        } else {
            "# "
        };
        let line = format!(
            "{} = {}",
            quote_key(&setting.name),
            in_toml(&setting.example)
        );
        say(format!("{indent}  {comment}{}", line.replace('\n', "\\n")))?;
    }
    Ok(())
}

fn explain(setting: &Setting) -> String {
    let default = match (setting.default_folder, &setting.default) {
        (Some(Folder::Resources), _) => "default: the resource folders".to_owned(),
        (Some(Folder::Data), _) => "default: its data folder".to_owned(),
        (None, Some(value)) => format!("default: {value}"),
        (None, None) if setting.required => "required".to_owned(),
        (None, None) => "optional".to_owned(),
    };
    let facts = [
        Some(setting.r#type.clone()),
        Some(default),
        setting.access.map(|access| match access {
            Access::Read => "the plugin may read it".to_owned(),
            Access::Write => "the plugin may change it".to_owned(),
        }),
        (setting.variable.as_ref()).map(|name| format!("variable or secret: {name}")),
        (setting.required && setting.is_set).then(|| "already set".to_owned()),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().collect();
    format!("{} ({})", setting.description, facts.join("; "))
}

fn in_toml(value: &serde_json::Value) -> String {
    let written = match value.as_str() {
        // JSON's strings are also TOML's, and stay on one line.
        Some(_) => value.to_string(),
        None => (value.serialize(ValueSerializer::new()))
            .map_or_else(|_| "\"\"".to_owned(), |own| own.to_string()),
    };
    escape_variables(&written).into_owned()
}
