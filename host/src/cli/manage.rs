//! `zmcp new`, `enable`, `disable` and `remove`.

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use zmcp_backends::mcp_server;
use zmcp_common::os;
use zmcp_config::{Config, Endpoint, own_command, quote_word};

use super::{arguments::Named, say};
use crate::{
    authoring::{self, Language},
    setup::ConfigEdit,
};

pub fn new(folder: &Path, language: Language) -> Result<ExitCode> {
    let created = authoring::create(&zmcp_config::absolute(folder)?, language)?;
    say(format!(
        "Created the plugin `{}`. Its tool is in {}.",
        created.name,
        folder.join(created.main_file).display()
    ))?;
    if let Some(manifest) = created.workspace {
        say(format!(
            "It is a member of the workspace in {}.",
            manifest.display()
        ))?;
    }
    say(format!(
        "Next: {} add {}",
        own_command(),
        quote_word(&folder.to_string_lossy())
    ))?;
    Ok(ExitCode::SUCCESS)
}

pub fn set_enabled(Named { name, sources }: Named, is_enabled: bool) -> Result<ExitCode> {
    // A mistake elsewhere in the file must not keep anyone from turning a plugin off.
    let (config, _) = super::plugins::inspect(&sources.into_overrides())?;
    let (name, mut edit) = (
        authoring::installed_name(&name, &config)?,
        ConfigEdit::open(&config)?,
    );
    let section = if is_upstream(&name, &config) {
        "upstreams"
    } else {
        "plugins"
    };
    let written = edit
        .get(section, &name)
        .and_then(|table| table.get("enabled"));
    let state = if is_enabled { "enabled" } else { "disabled" };
    if written.map_or(Some(true), |flag| flag.as_bool()) == Some(is_enabled) {
        say(format!("`{name}` is already {state}."))?;
    } else {
        edit.set(section, &name, "enabled", is_enabled);
        edit.save()?;
        say(format!("`{name}` is {state} in {}", config.file.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn remove(Named { name, sources }: Named) -> Result<ExitCode> {
    let config = Config::load(&sources.into_overrides())?;
    let name = authoring::installed_name(&name, &config)?;
    if is_upstream(&name, &config) {
        return remove_upstream(&name, &config);
    }
    let files = authoring::remove(&name, &config)?;
    (files.iter()).try_for_each(|file| say(format!("Removed {}", file.display())))?;
    // `check` objects to a table that names no plugin. But one that restricts it also holds back its copies.
    let mut edit = ConfigEdit::open(&config)?;
    match edit.get("plugins", &name) {
        Some(table)
            if config.plugin(&name).enabled
                && table
                    .iter()
                    .all(|(key, _)| ["enabled", "debug"].contains(&key)) =>
        {
            edit.remove("plugins", &name);
            edit.save()?;
        }
        Some(_) => say(format!(
            "Its table stays in {}; delete that unless you will add it again",
            config.file.display()
        ))?,
        None => {}
    }
    say_what_stays("Its data stays", &config.data_dir(&name))?;
    Ok(ExitCode::SUCCESS)
}

fn is_upstream(name: &str, config: &Config) -> bool {
    authoring::files_of(name, config).is_empty()
}

fn remove_upstream(name: &str, config: &Config) -> Result<ExitCode> {
    let mut edit = ConfigEdit::open(config)?;
    edit.remove("upstreams", name);
    edit.save()?;
    say(format!(
        "Removed the table of `{name}` from {}",
        config.file.display()
    ))?;
    let [data, packages] = mcp_server::stored_folders(name, config);
    say_what_stays("Its data stays", &data)?;
    say_what_stays(
        "Its packages, and any data that it keeps among them, stay",
        &packages,
    )?;
    if let Ok(Endpoint::Web { .. }) = config.upstreams[name].endpoint() {
        say(format!(
            "Any sign-in stays until `{} logout URL`.",
            own_command()
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn say_what_stays(phrase: &str, folder: &Path) -> Result<()> {
    if folder.exists() {
        say(format!("{phrase} in {}", os::real_path(folder).display()))?;
    }
    Ok(())
}
