//! `zmcp add` of a script, a library or a plugin's sources.

use std::{path::Path, process::ExitCode};

use anyhow::{Result, ensure};
use tokio::runtime::Builder;
use toml_edit::Array;
use zmcp_backends::{
    plugins::{Declaration, Kind},
    process::Workers,
};
use zmcp_client::terminal;
use zmcp_common::limits::Buffers;
use zmcp_config::{Config, Overrides};

use super::Add;
use crate::{
    app::{
        Survey,
        watch::{Watch, Watcher},
    },
    authoring::{BuildOptions, Fetched, Origin, Source, Staged},
    cli::{block_on, check, say, settings},
    setup::ConfigEdit,
};

pub fn add(add: &Add, config: &Config, overrides: &Overrides) -> Result<ExitCode> {
    ensure!(
        add.arguments.is_empty(),
        "only a package takes arguments; a plugin has `settings` in zmcp.toml"
    );
    let source = Source::parse(
        add.source.as_deref().unwrap_or_default(),
        add.options.clone(),
    )?;
    ensure!(
        !add.watch
            || !matches!(
                source,
                Source::Git { .. }
                    | Source::Download { .. }
                    | Source::File {
                        sha256: Some(_),
                        ..
                    }
            ),
        "--watch needs a folder or a file that may change; clone the repository first"
    );
    let options = BuildOptions {
        debug: add.debug,
        is_repeated: add.watch,
        cache: config.places.cache.clone(),
    };
    block_on(Builder::new_current_thread(), async {
        let fetched = source.fetch().await?;
        let add_once = async || {
            add_and_show(
                &fetched.build(&options)?,
                (&source, &fetched),
                add,
                overrides,
            )
            .await
        };
        if !add.watch {
            return add_once().await.map(|()| ExitCode::SUCCESS);
        }
        let watch = Watcher::new().watch();
        loop {
            let watched = fetched.path.clone();
            watch
                .scan(move |watch| watch_sources(watch, &watched))
                .await;
            if let Err(error) = add_once().await {
                terminal::print_to_stderr(&format!("zmcp: {error:#}"));
            }
            say("Waiting for a change. Ctrl-C stops.")?;
            watch.changed().await;
        }
    })
}

fn watch_sources(watch: &Watch, path: &Path) {
    watch.place(path);
    let is_source = |entry: &ignore::DirEntry| {
        entry.path().is_dir()
            && entry.file_name() != "target"
            && !entry.path().join("CACHEDIR.TAG").exists()
    };
    ignore::WalkBuilder::new(path)
        .filter_entry(is_source)
        .build()
        .flatten()
        .for_each(|entry| watch.path(entry.path()));
}

async fn add_and_show(
    file: &Path,
    from: (&Source, &Fetched),
    add: &Add,
    overrides: &Overrides,
) -> Result<()> {
    let mut config = Config::load(overrides)?;
    let (staged, change) = with_workers(&config.clone(), async |workers| {
        let staged = Staged::new(file, from, add.name.as_deref(), &config, workers).await?;
        let (name, mut keys, mut edit) =
            (&staged.name, add.grants.keys()?, ConfigEdit::open(&config)?);
        keys.extend(
            (!add.grants.env.is_empty()).then(|| ("env", Array::from_iter(&add.grants.env).into())),
        );
        if add.debug {
            ensure!(
                staged.kind == Kind::Library,
                "--debug is for a library; a script's own errors are in the log"
            );
            keys.push(("debug", true.into()));
        } else {
            edit.unset("plugins", name, "debug");
        }
        (keys.into_iter()).for_each(|(key, value)| edit.set("plugins", name, key, value));
        if edit.is_changed() {
            config = edit.preview(&config, overrides)?;
        }
        let change = Change::of(&staged, &config, workers).await;
        staged.try_out(&config, workers).await?;
        // The table comes first, so that the plugin is never served without it.
        edit.save().map(|()| (staged, change))
    })
    .await?;
    place_and_show(staged, change.as_ref(), config).await
}

/// How a plugin differs from the one that it replaces.
pub struct Change {
    /// Such as "version 0.1.0 with 0.2.0", if either has a version that the other lacks.
    versions: Option<String>,
    /// Where the old one came from, if that is not where the new one does.
    other_source: Option<String>,
    pub added_access: Vec<String>,
}

impl Change {
    /// Returns `None` for a new plugin.
    pub async fn of(staged: &Staged, config: &Config, workers: &Workers) -> Option<Self> {
        let (name, new) = (&staged.name, &staged.declaration);
        let first = staged.earlier.first()?;
        let mut loaded = Vec::new();
        for file in &staged.earlier {
            loaded.extend(Declaration::read(name, staged.kind, file, config, workers).await);
        }
        // If no old file loads, all that the new one asks for is more than they had.
        let old = loaded.into_iter().rev().max_by_key(Declaration::precedence);
        let versions = old
            .as_ref()
            .and_then(Declaration::version)
            .zip(new.version());
        Some(Self {
            other_source: Origin::of(name, first)
                .map(|origin| origin.source.to_string())
                .filter(|old| *old != staged.source.to_string()),
            versions: (versions.filter(|(old, new)| old != new))
                .map(|(old, new)| format!("version {old} with {new}")),
            added_access: new
                .terms(name, config)
                .beyond(old.map(|old| old.terms(name, config)).as_ref()),
        })
    }

    pub fn show_added_access(&self, name: &str) -> Result<()> {
        if !self.added_access.is_empty() {
            say(format!(
                "The new `{name}` asks for more access than the old one. It may also:"
            ))?;
        }
        for access in &self.added_access {
            say(format!("  + {}", terminal::one_line(access)))?;
        }
        Ok(())
    }
}

/// Runs `work`, and then ends the workers that it has started.
pub async fn with_workers<T>(config: &Config, work: impl AsyncFnOnce(&Workers) -> T) -> T {
    let (mut workers, _announcements) =
        Workers::new(config, Buffers::new(config.limits.buffered_size));
    workers.shows_progress = true;
    let outcome = work(&workers).await;
    workers.stop().await;
    outcome
}

pub async fn place_and_show(staged: Staged, change: Option<&Change>, config: Config) -> Result<()> {
    let (name, terms) = (
        staged.name.clone(),
        staged.declaration.terms(&staged.name, &config),
    );
    let tools = staged.declaration.tools().to_vec();
    let added = staged.place()?;
    match change.and_then(|change| change.versions.as_ref()) {
        Some(versions) => say(format!(
            "Added {}, replacing {}",
            added.display(),
            terminal::one_line(versions)
        ))?,
        None => say(format!("Added {}", added.display()))?,
    }
    if let Some(change) = change {
        (change.other_source.iter())
            .try_for_each(|old| say(format!("The `{name}` that it replaces came from {old}")))?;
        change.show_added_access(&name)?;
    }
    let survey = Survey::of(config, Some(std::slice::from_ref(&name))).await;
    let config = &survey.catalog.config;
    if let Some(plugin) = (survey.plugins.iter()).find(|plugin| plugin.profile().file == added) {
        check::show(plugin.as_ref(), &survey)?;
    } else {
        say(format!(
            "The plugin `{name}` {}",
            terms.describe_access(&survey.gaps)
        ))?;
        terminal::print_tools(&tools)?;
        say(match terms.settings_mistake {
            Some(_) if config.serves_plugin(&name) => {
                "It is served once its settings are right.".to_owned()
            }
            _ => format!(
                "It is not served; `{} plugins {name}` says why.",
                zmcp_config::own_command()
            ),
        })?;
    }
    settings::show(&name, &terms.settings, config, "")?;
    // With no settings written yet, the block says all that is wrong with them.
    if terms.settings_mistake.is_none()
        || terms
            .settings
            .iter()
            .all(|setting| setting.is_set || !setting.required)
        || !config.plugin(&name).settings.is_empty()
    {
        check::warn_of_problems(&survey, &added.to_string_lossy());
    }
    Ok(())
}
