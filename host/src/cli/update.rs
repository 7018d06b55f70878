//! `zmcp update`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use tokio::runtime::Builder;
use zmcp_backends::{mcp_server, packages::Package};
use zmcp_client::terminal::{self, Input, Interrupted};
use zmcp_config::{Config, Overrides, own_command};

use super::{
    add::{
        placing::{Change, place_and_show},
        server,
    },
    arguments::Sources,
    block_on, say, with_workers,
};
use crate::{
    authoring::{self, BuildOptions, Origin, Source, Staged},
    setup::ConfigEdit,
};

#[derive(Args)]
pub struct Update {
    /// A plugin or an upstream; by default, all of them
    name: Option<String>,
    /// Allow whatever further access a new version asks for
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    sources: Sources,
}

/// What became of one plugin or upstream, if nothing went wrong.
enum Outcome {
    Updated,
    UpToDate,
    /// Why there is nothing to update it from.
    Impossible(String),
}

pub fn run(update: Update) -> Result<ExitCode> {
    let overrides = update.sources.clone().into_overrides();
    let config = Config::load(&overrides)?;
    let wanted = (update.name.as_ref())
        .map(|name| authoring::installed_name(name, &config))
        .transpose()?;
    let mut all = BTreeMap::<String, Vec<PathBuf>>::from_iter(
        config
            .upstreams
            .keys()
            .map(|name| (name.clone(), Vec::new())),
    );
    for (name, file) in authoring::installed(&config) {
        all.entry(name).or_default().push(file);
    }
    all.retain(|name, _| wanted.as_ref().is_none_or(|wanted| wanted == name));
    if all.is_empty() {
        say("There are no plugins and no upstreams.")?;
    }
    block_on(Builder::new_current_thread(), async {
        let (mut code, input) = (
            ExitCode::SUCCESS,
            (!update.yes).then(|| Input::new(None)).transpose()?,
        );
        for (name, files) in all {
            let updated = match &files[..] {
                [] => update_upstream(&name, &overrides).await,
                [file] => update_plugin(&name, file, input.as_ref(), &overrides).await,
                _ => Ok(Outcome::Impossible(format!(
                    "it has several files, {files:?}; remove all but one"
                ))),
            };
            match updated {
                Ok(Outcome::Updated) => {}
                Ok(Outcome::UpToDate) => say(format!("`{name}` is up to date."))?,
                Ok(Outcome::Impossible(reason)) if wanted.is_some() => {
                    bail!("`{name}` cannot be updated: {reason}")
                }
                Ok(Outcome::Impossible(reason)) => {
                    say(format!("`{name}` stays as it is: {reason}."))?
                }
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => {
                    terminal::print_to_stderr(&format!(
                        "zmcp: `{name}` was not updated: {error:#}"
                    ));
                    code = ExitCode::FAILURE;
                }
            }
        }
        Ok(code)
    })
}

/// `input` is where consent is asked for, unless it has been given.
async fn update_plugin(
    name: &str,
    file: &Path,
    input: Option<&Input>,
    overrides: &Overrides,
) -> Result<Outcome> {
    let (config, zmcp) = (Config::load(overrides)?, own_command());
    let origin = Origin::of(name, file);
    let source = match origin.as_ref().map(|origin| origin.source.clone()) {
        None => {
            return Ok(Outcome::Impossible(format!(
                "its file was not put in by `{zmcp} add`, so its origin is unknown"
            )));
        }
        Some(
            Source::Download { .. }
            | Source::File {
                sha256: Some(_), ..
            },
        ) => {
            return Ok(Outcome::Impossible(
                "it is pinned by its checksum; add the new version with its own --sha256"
                    .to_owned(),
            ));
        }
        Some(source) => source,
    };
    let options = BuildOptions {
        debug: config.plugin(name).debug,
        is_repeated: false,
        cache: config.places.cache.clone(),
    };
    let fetched = source.fetch().await?;
    if let (Source::Git { rev: Some(tag), .. }, Some(origin)) = (&source, origin) {
        ensure!(
            !fetched.is_at_tag || fetched.commit == origin.commit,
            "the tag `{tag}` has been moved to another commit; if you trust that, run `{zmcp} add` again"
        );
    }
    let built = fetched.build(&options)?;
    let (staged, change) = with_workers(&config, async |workers| {
        let staged = Staged::new(&built, &fetched, Some(name), &config, workers).await?;
        let mut change = Change::of(&staged, &config, workers)
            .await
            .context("its file is gone")?;
        // This comes before a script is tried out, since that runs it with its grants.
        change.show_added_access(name)?;
        if let Some(input) = input.filter(|_| !change.added_access.is_empty()) {
            ensure!(
                input.confirm("Allow that? [y/N] ").await?,
                "it asks for more access; to allow that, answer y, or pass --yes"
            );
        }
        change.added_access.clear();
        if !staged.is_in_place() && config.serves_plugin(name) {
            staged.try_out(&config, workers).await?;
        }
        Ok((staged, change))
    })
    .await?;
    if staged.is_in_place() {
        return staged.place().map(|_| Outcome::UpToDate);
    }
    place_and_show(staged, Some(&change), config)
        .await
        .map(|()| Outcome::Updated)
}

/// A package's grants are all in its table, so a new version has no more access.
async fn update_upstream(name: &str, overrides: &Overrides) -> Result<Outcome> {
    let config = Config::load(overrides)?;
    let table = config.upstreams.get(name).context("its table is gone")?;
    let Some(Ok(package)) = table
        .address()
        .first()
        .and_then(|word| Package::parse(word))
    else {
        return Ok(Outcome::Impossible("zmcp does not install it".to_owned()));
    };
    let latest = mcp_server::pin(
        name,
        &package.without_version(),
        table.allow_scripts,
        &config,
    )
    .await?;
    if latest == package {
        return Ok(Outcome::UpToDate);
    }
    let mut edit = ConfigEdit::open(&config)?;
    edit.set_first("upstreams", name, "command", latest.to_string());
    let survey = server::try_out(&mut edit, &[name.to_owned()], &config, overrides).await?;
    if let Some(reason) = server::failure(name, &survey) {
        bail!("{latest} does not start: {reason}");
    }
    edit.save()?;
    say(format!("Updated `{name}` from {package} to {latest}"))?;
    Ok(Outcome::Updated)
}
