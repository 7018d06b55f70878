//! `zmcp new` and `remove`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use zmcp_backends::{mcp_server, plugins};
use zmcp_common::os;
use zmcp_config::{Config, Endpoint, own_command, quote_word};

use super::{arguments::Sources, say};
use crate::{authoring, setup::ConfigEdit};

pub fn new(folder: &Path) -> Result<ExitCode> {
    let library = authoring::create(&zmcp_config::absolute(folder)?)?;
    say(format!(
        "Created the plugin `{library}`. Its tool is in {}.",
        folder.join("src/lib.rs").display()
    ))?;
    say(format!(
        "Next: {} add {}",
        own_command(),
        quote_word(&folder.to_string_lossy())
    ))?;
    Ok(ExitCode::SUCCESS)
}

pub fn remove(name: &str, sources: Sources) -> Result<ExitCode> {
    let config = Config::load(&sources.into_overrides())?;
    let is_plugin = plugins::find(&config, &|_| ())
        .entries
        .iter()
        .any(|plugin| plugin.name == name);
    if config.upstreams.contains_key(name) && !is_plugin {
        return remove_upstream(name, &config);
    }
    let (name, files): (String, Vec<PathBuf>) = authoring::remove(name, &config)?;
    (files.iter()).try_for_each(|file| say(format!("Removed {}", file.display())))?;
    say_what_stays("Its data stays", &config.data_dir(&name))?;
    Ok(ExitCode::SUCCESS)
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
