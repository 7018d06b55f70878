//! `zmcp add` of a script, a library or a plugin's sources.

use std::{path::Path, process::ExitCode};

use anyhow::{Result, ensure};
use tokio::runtime::Builder;
use toml_edit::Array;
use zmcp_backends::plugins::Kind;
use zmcp_client::terminal;
use zmcp_config::{Config, Overrides};

use super::{
    Add,
    placing::{Change, place_and_show},
};
use crate::{
    app::watch::{Watch, Watcher},
    authoring::{BuildOptions, Fetched, Source, Staged},
    cli::{block_on, say, with_workers},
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
        let add_once =
            async || add_and_show(&fetched.build(&options)?, &fetched, add, overrides).await;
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
    fetched: &Fetched,
    add: &Add,
    overrides: &Overrides,
) -> Result<()> {
    let mut config = Config::load(overrides)?;
    let (staged, change) = with_workers(&config.clone(), async |workers| {
        let staged = Staged::new(file, fetched, add.name.as_deref(), &config, workers).await?;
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
