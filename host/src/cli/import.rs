//! `zmcp import`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::Value;
use tokio::runtime::Builder;
use toml_edit::Item;
use zmcp_backends::plugins;
use zmcp_client::terminal;
use zmcp_config::{Config, Overrides, own_command};

use super::{add::server, arguments::Sources, block_on, check, say, say_home};
use crate::{
    install::{ConfigFile, McpClient, ServerEntry},
    setup::{self, ConfigEdit, Converted, NewUpstream, Text},
};

#[derive(Args)]
pub struct Import {
    client: McpClient,
    /// The client's config file, in place of the one for all your projects
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(
    Import {
        client,
        file,
        sources,
    }: Import,
) -> Result<ExitCode> {
    let overrides = sources.into_overrides();
    let config = Config::load(&overrides)?;
    say_home(&config.places.home)?;
    let file = file
        .or_else(|| client.user_file())
        .context("cannot find the client's folder; give --file")?;
    let file = zmcp_config::absolute(&file)?;
    let entries = ConfigFile::read(&file, client).and_then(|own| own.servers());
    let entries = entries.with_context(|| format!("cannot import from {}", file.display()))?;

    let (mut edit, mut copied) = (ConfigEdit::open(&config)?, Vec::new());
    let mut has_skipped = false;
    for (key, entry) in entries.iter().filter(|(key, entry)| {
        !ServerEntry::is_zmcp(key, entry, client.shape) && !setup::is_built_in(entry)
    }) {
        match copy(key, entry, client, &file, &mut edit, &config, &overrides) {
            Ok(name) => copied.push((key.as_str(), name)),
            Err(error) => {
                has_skipped = true;
                terminal::print_to_stderr(&format!("warning: `{key}` is left out: {error:#}"));
            }
        }
    }
    let names = copied.iter().map(|(_, name)| name.clone());
    let new = Vec::from_iter(names.filter(|name| !config.upstreams.contains_key(name)));
    let trying = server::try_out(&mut edit, &new, &config, &overrides);
    let survey = block_on(Builder::new_current_thread(), trying)?;
    edit.save()?;
    if new.is_empty() {
        say(format!(
            "{} has no servers that are new to zmcp.",
            file.display()
        ))?;
    } else {
        say(format!(
            "Copied into {}: {}",
            config.file.display(),
            new.join(", ")
        ))?;
        for name in &new {
            check::show(
                survey.upstream(name).context("its table is missing")?,
                &survey,
            )?;
            check::warn_of_problems(&survey, &format!("`{name}`"));
        }
        say(
            "The programs among them run unconfined, as they did in the client, until their tables are given grants such as `read` or `sandbox = true`.",
        )?;
    }
    let is_served = |name: &str| {
        survey
            .upstream(name)
            .is_some_and(|own| !own.offer().is_pending && own.failure().is_none())
            && survey.catalog.config.upstreams[name].expose.matches("*")
    };
    let removable =
        Vec::from_iter((copied.iter().filter(|(_, name)| is_served(name))).map(|(key, _)| *key));
    if !removable.is_empty() {
        let (zmcp, client) = (own_command(), client.name);
        say(format!(
            "{} was not changed. Once `{zmcp} install {client}` has added zmcp to it, you can remove these from it: {}",
            file.display(),
            removable.join(", ")
        ))?;
    }
    Ok(if has_skipped {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Returns the name of the server's table, which the config may have had already.
fn copy(
    key: &str,
    entry: &Value,
    client: McpClient,
    file: &Path,
    edit: &mut ConfigEdit,
    config: &Config,
    overrides: &Overrides,
) -> Result<String> {
    let (base, plugins) = (
        setup::plain_name(key),
        plugins::find(config, &|_| ()).entries,
    );
    let numbered = (2..).map(|number| format!("{base}-{number}"));
    let mut names = [base.clone()].into_iter().chain(numbered);
    let Converted {
        mut upstream,
        left_out,
    } = setup::convert(base.clone(), entry, client, &project_of(file, client)?)?;
    for name in names.by_ref() {
        if is_same(&upstream, &name, edit, config) {
            return Ok(name);
        } else if edit.get("upstreams", &name).is_none()
            && plugins.iter().all(|plugin| plugin.name != name)
        {
            upstream.name = name;
            break;
        }
    }
    let secrets = (upstream.write(edit, &config.places.secrets))
        .and_then(|secrets| edit.preview(config, overrides).map(|_| secrets))
        .inspect_err(|_| edit.remove("upstreams", &upstream.name))?;
    server::report_secrets(&secrets)?;
    if !left_out.is_empty() {
        terminal::print_to_stderr(&format!(
            "warning: these keys of `{key}` are not copied: {}",
            left_out.join(", ")
        ));
    }
    Ok(upstream.name)
}

/// Whether the table `name` of the config as it was has this command or URL, with all of these variables
/// and headers. Two entries may differ in nothing but the account that their keys are for.
fn is_same(new: &NewUpstream, name: &str, edit: &ConfigEdit, config: &Config) -> bool {
    let Some((table, written)) = config.upstreams.get(name).zip(edit.get("upstreams", name)) else {
        return false;
    };
    // A secret is written as a reference, and a variable of the client's stays one.
    let matches = |own: &Text, expanded: Option<&str>, written: Option<&Item>| match own {
        Text::Literal(text) => expanded == Some(text),
        Text::WithVariables(text) => written.and_then(Item::as_str) == Some(text),
    };
    let has_all = |key: &str, members: &[(String, Text)], expanded: &BTreeMap<String, String>| {
        members.iter().all(|(name, own)| {
            let written = written.get(key).and_then(|all| all.get(name));
            matches(own, expanded.get(name).map(String::as_str), written)
        })
    };
    let (own, expanded) = (
        Vec::from_iter(new.url.iter().chain(&new.command)),
        table.address(),
    );
    let word = |index: usize| {
        written
            .get("command")
            .map_or(written.get("url"), |words| words.get(index))
    };
    own.len() == expanded.len()
        && (0..own.len()).all(|index| matches(own[index], Some(expanded[index]), word(index)))
        && has_all("env", &new.env, &table.env)
        && has_all("headers", &new.headers, &table.headers)
}

/// The folder of the project whose config this is. For the user's own config, the working directory.
fn project_of(file: &Path, client: McpClient) -> Result<PathBuf> {
    let within = client.project_file.map(Path::new).filter(|within| {
        file.ends_with(within) && client.user_file().is_none_or(|own| own != file)
    });
    match within.and_then(|within| file.ancestors().nth(within.iter().count())) {
        Some(project) => Ok(project.to_owned()),
        None => Ok(std::env::current_dir()?),
    }
}
