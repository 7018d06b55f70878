//! `zmcp add` of a script, a library or a crate.

use std::{path::Path, process::ExitCode};

use anyhow::{Result, bail, ensure};
use tokio::runtime::Builder;
use toml_edit::Array;
use zmcp_client::terminal;
use zmcp_config::{Config, Overrides};

use super::Add;
use crate::{
    app::{
        Survey,
        watch::{Watch, Watcher},
    },
    authoring::{Source, SourceKind, Staged},
    cli::{block_on, check, say},
    setup::ConfigEdit,
};

pub fn add(add: &Add, overrides: &Overrides) -> Result<ExitCode> {
    ensure!(
        add.arguments.is_empty(),
        "only a package takes arguments; a plugin has `settings` in zmcp.toml"
    );
    let source = Source::open(
        add.source.as_deref().unwrap_or_default(),
        add.package.clone(),
    )?;
    let add_once = async || add_and_show(&source.file()?, add, overrides).await;
    block_on(Builder::new_current_thread(), async {
        let watched = match &source.kind {
            _ if !add.watch => return add_once().await.map(|()| ExitCode::SUCCESS),
            SourceKind::File(path) | SourceKind::Crate(path) => path,
            SourceKind::Clone(_) => {
                bail!("--watch needs a folder or a file; clone the repository first")
            }
        };
        let watch = Watcher::new().watch();
        loop {
            let watched = watched.clone();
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

async fn add_and_show(file: &Path, add: &Add, overrides: &Overrides) -> Result<()> {
    let mut config = Config::load(overrides)?;
    let staged = Staged::new(file, add.name.as_deref(), &config)?;
    let (name, mut keys, mut edit) = (
        staged.name.clone(),
        add.grants.keys()?,
        ConfigEdit::open(&config)?,
    );
    keys.extend(
        (!add.grants.env.is_empty()).then(|| ("env", Array::from_iter(&add.grants.env).into())),
    );
    if !keys.is_empty() {
        keys.into_iter()
            .for_each(|(key, value)| edit.set("plugins", &name, key, value));
        config = edit.preview(&config, overrides)?;
    }
    staged.verify(&config).await?;
    // The table comes first, so that the plugin is never served without it.
    edit.save()?;
    let added = staged.place()?;
    say(format!("Added {}", added.display()))?;
    let survey = Survey::of(config, Some(&[name])).await;
    for plugin in survey
        .plugins
        .iter()
        .filter(|plugin| plugin.profile().file == added)
    {
        check::show(plugin.as_ref(), &survey)?;
    }
    check::warn_of_problems(&survey, &added.to_string_lossy());
    Ok(())
}
