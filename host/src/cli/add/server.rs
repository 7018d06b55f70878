//! `zmcp add` of a package or a remote server, each of which becomes an `[upstreams]` table.

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::runtime::Builder;
use toml_edit::InlineTable;
use url::Url;
use zmcp_backends::{mcp_server, packages::Package, plugins};
use zmcp_client::terminal;
use zmcp_config::{Config, Overrides, describe_unset, own_command};

use super::Add;
use crate::{
    app::Survey,
    authoring::SourceOptions,
    cli::{block_on, check, connect, login, say},
    setup::{self, ConfigEdit, NewUpstream, Text},
};

pub fn add_package(
    add: &Add,
    package: &Package,
    config: Config,
    overrides: &Overrides,
) -> Result<ExitCode> {
    ensure!(
        add.options == SourceOptions::default() && !add.watch && !add.debug,
        "--package, --rev, --sha256, --debug and --watch are not for an npm or PyPI package"
    );
    let name = add
        .name
        .clone()
        .unwrap_or_else(|| setup::name_for_package(package));
    let mut edit = ConfigEdit::open(&config)?;
    let is_same_package = |table: &dyn toml_edit::TableLike| {
        let written = table
            .get("command")
            .and_then(|command| Package::parse(command.get(0)?.as_str()?)?.ok());
        written.is_some_and(|written| {
            (written.registry, &written.name) == (package.registry, &package.name)
        })
    };
    check_name_is_free(&name, &edit, &config, is_same_package)?;
    for variable in &add.grants.env {
        ensure!(
            config.environment.get(variable).is_some(),
            describe_unset(variable)
        );
        if !config.environment.stored.0.contains_key(variable)
            && !zmcp_sandbox::PLAIN_VARIABLES.contains(&variable.as_str())
        {
            terminal::print_to_stderr(&format!(
                "warning: a desktop client does not pass {variable} on; store it with `{} secret set {variable}`",
                own_command()
            ));
        }
    }
    let mut upstream = NewUpstream {
        name: name.clone(),
        command: add
            .arguments
            .iter()
            .map(|word| argument(word, add))
            .collect::<Result<_>>()?,
        env: (add.grants.env.iter())
            .map(|name| (name.clone(), Text::WithVariables(format!("${{{name}}}"))))
            .collect(),
        other: [("sandbox", true.into())]
            .into_iter()
            .chain(add.grants.keys()?)
            .collect(),
        ..NewUpstream::default()
    };
    // Adding a package again upgrades it, and it keeps what is not given anew.
    let earlier = edit.get("upstreams", &name);
    let has_key = |key| earlier.and_then(|table| table.get(key));
    let allow_scripts = add.grants.allow_scripts
        || has_key("allow_scripts").is_some_and(|flag| flag.as_bool() == Some(true));
    let keeps_arguments = earlier.is_some() && add.arguments.is_empty();
    upstream
        .other
        .retain(|(key, _)| *key != "sandbox" || earlier.is_none());
    let [_, packages] = mcp_server::stored_folders(&name, &config);
    let had_packages = packages.exists();
    let added = block_on(Builder::new_current_thread(), async {
        terminal::print_to_stderr(&format!("zmcp: installing {package}..."));
        let pinned = mcp_server::pin(&name, package, allow_scripts, &config).await?;
        if keeps_arguments {
            edit.set_first("upstreams", &name, "command", pinned.to_string());
        } else {
            upstream
                .command
                .insert(0, Text::Literal(pinned.to_string()));
        }
        report_secrets(&upstream.write(&mut edit, &config.places.secrets)?)?;
        let survey = try_out(&mut edit, std::slice::from_ref(&name), &config, overrides).await?;
        if let Some(reason) = failure(&name, &survey) {
            let advice = if allow_scripts {
                ""
            } else {
                "\nIf it lacks a file that its install script makes, add it with --allow-scripts."
            };
            bail!("{reason}{advice}");
        }
        edit.save().map(|()| (pinned, survey))
    });
    if added.is_err() && !had_packages {
        let _ = zmcp_sandbox::remove_folder(&packages);
    }
    let (pinned, survey) = added.with_context(|| format!("{package} was not added"))?;
    report(&name, &pinned.to_string(), &survey)
}

pub fn add_remote(add: &Add, url: &Url, config: Config, overrides: &Overrides) -> Result<ExitCode> {
    let (name, mut edit) = (
        add.name.clone().unwrap_or_default(),
        ConfigEdit::open(&config)?,
    );
    let has_same_url = |table: &dyn toml_edit::TableLike| {
        table.get("url").and_then(|own| own.as_str()) == Some(url.as_str())
    };
    check_name_is_free(&name, &edit, &config, has_same_url)?;
    let header = |line: &String| {
        let (name, value) = line
            .split_once(':')
            .filter(|_| connect::header(line).is_ok())
            .context(connect::HEADER_FORM)?;
        Ok((
            name.trim().to_owned(),
            Text::Literal(value.trim().to_owned()),
        ))
    };
    let client = add.oauth.client(&config.environment)?;
    let oauth = [
        ("client_id", client.client_id),
        (
            "client_secret",
            add.oauth
                .client_secret_variable
                .as_ref()
                .map(|name| format!("${{{name}}}")),
        ),
        ("client_metadata_url", client.client_metadata_url),
    ];
    let oauth = InlineTable::from_iter(
        oauth
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?))),
    );
    let upstream = NewUpstream {
        name: name.clone(),
        url: Some(Text::Literal(url.to_string())),
        headers: add.headers.iter().map(header).collect::<Result<_>>()?,
        other: Vec::from_iter((!oauth.is_empty()).then(|| ("oauth", oauth.into()))),
        ..NewUpstream::default()
    };
    report_secrets(&upstream.write(&mut edit, &config.places.secrets)?)?;
    let added = block_on(Builder::new_current_thread(), async {
        let names = [name.clone()];
        let mut survey = try_out(&mut edit, &names, &config, overrides).await?;
        let needs_sign_in = |survey: &Survey| {
            survey
                .upstream(&name)
                .is_some_and(|own| own.failure().is_some_and(|failure| failure.needs_sign_in))
        };
        if needs_sign_in(&survey) && connect::can_open_a_browser() {
            match login::sign_in(&name, &survey.catalog.config).await {
                Ok(()) => survey = try_out(&mut edit, &names, &config, overrides).await?,
                Err(error) => terminal::print_to_stderr(&format!("warning: {error:#}")),
            }
        }
        if let Some(reason) = failure(&name, &survey).filter(|_| !needs_sign_in(&survey)) {
            bail!(reason);
        }
        edit.save().map(|()| survey)
    });
    let survey = added.with_context(|| format!("`{name}` was not added"))?;
    report(&name, "a remote server", &survey)
}

fn check_name_is_free(
    name: &str,
    edit: &ConfigEdit,
    config: &Config,
    is_the_same: impl Fn(&dyn toml_edit::TableLike) -> bool,
) -> Result<()> {
    let is_plugin = plugins::find(config, &|_| ())
        .entries
        .iter()
        .any(|plugin| plugin.name == name);
    ensure!(
        !is_plugin && edit.get("upstreams", name).is_none_or(is_the_same),
        "there is already something else named `{name}`; choose another --name, or run `{} remove {name}` first",
        own_command()
    );
    Ok(())
}

/// The server will not run in this folder, so a relative path is made absolute.
fn argument(word: &str, add: &Add) -> Result<Text> {
    let path = Path::new(word);
    let absolute = zmcp_config::absolute(path)
        .ok()
        .filter(|absolute| absolute.exists());
    let Some(absolute) = absolute else {
        return Ok(Text::Literal(word.to_owned()));
    };
    let granted = add.grants.read.iter().chain(&add.grants.write);
    let is_granted = granted
        .flat_map(|own| zmcp_config::absolute(own))
        .any(|own| absolute.starts_with(own));
    let is_path = path.is_absolute() || word.starts_with(['.', '~']);
    if is_path && !is_granted {
        terminal::print_to_stderr(&format!(
            "warning: the server cannot open {word} unless it is given with --read or --write"
        ));
    }
    let is_granted_as_written = add
        .grants
        .read
        .iter()
        .chain(&add.grants.write)
        .any(|own| own == path);
    if path.is_absolute() || !is_path && !is_granted_as_written {
        return Ok(Text::Literal(word.to_owned()));
    }
    let absolute = absolute.into_os_string().into_string();
    Ok(Text::Literal(absolute.map_err(|path| {
        anyhow!("{} is not Unicode", path.display())
    })?))
}

pub fn report_secrets(names: &[String]) -> Result<()> {
    if !names.is_empty() {
        say(format!("Stored as secrets: {}", names.join(", ")))?;
    }
    Ok(())
}

/// Starts the new upstreams as the edited config has them, and gives a prefix to those that need one.
pub async fn try_out(
    edit: &mut ConfigEdit,
    new: &[String],
    config: &Config,
    overrides: &Overrides,
) -> Result<Survey> {
    // Commands run in this folder, which a new user does not have yet.
    if let Some(folder) = config.file.parent() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let survey = Survey::of(edit.preview(config, overrides)?, Some(new)).await;
    let prefixed = setup::choose_prefixes(&survey, new);
    if prefixed.is_empty() {
        return Ok(survey);
    }
    for (name, clash) in prefixed {
        say(format!(
            "The names from `{name}` start with `{name}_`, since {clash} is there already."
        ))?;
        edit.set("upstreams", &name, "prefix", name.as_str());
    }
    Ok(Survey::of(edit.preview(config, overrides)?, Some(new)).await)
}

pub fn failure(name: &str, survey: &Survey) -> Option<String> {
    survey
        .upstream(name)?
        .failure()
        .map(|failure| failure.reason)
}

fn report(name: &str, what: &str, survey: &Survey) -> Result<ExitCode> {
    say(format!(
        "Added {what} as [upstreams.{name}] in {}",
        survey.catalog.config.file.display()
    ))?;
    survey
        .upstream(name)
        .map(|upstream| check::show(upstream, survey))
        .transpose()?;
    check::warn_of_problems(survey, &format!("`{name}`"));
    Ok(ExitCode::SUCCESS)
}
