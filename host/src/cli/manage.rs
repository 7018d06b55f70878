//! `zmcp new`, `add`, `remove` and `check`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::{Value, json};
use tokio::runtime::Builder;
use zmcp_backends::library::Plugin;
use zmcp_client::terminal;
use zmcp_common::os;
use zmcp_config::Config;
use zmcp_pipeline::Backend;

use super::{arguments::Sources, block_on, program, say, say_home};
use crate::{
    app::{
        Survey,
        watch::{Watch, Watcher},
    },
    authoring::{self, Source, SourceKind},
    install,
};

#[derive(Args)]
pub struct Add {
    /// A compiled library, a crate's folder or a git URL
    #[arg(value_name = "FILE|CRATE_DIR|GIT_URL")]
    source: OsString,
    /// The plugin to build, in a workspace that has several
    #[arg(long, short, value_name = "NAME")]
    package: Option<String>,
    /// Do it again at each save, until Ctrl-C
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    sources: Sources,
}

pub fn new(folder: &Path) -> Result<ExitCode> {
    let library = authoring::create(&zmcp_config::absolute(folder)?)?;
    let quoted = shlex::try_quote(&folder.to_string_lossy())?.into_owned();
    say(format!(
        "Created the plugin `{library}`. Its tool is in {}.",
        folder.join("src/lib.rs").display()
    ))?;
    say(format!("Next: {} add {quoted}", program()))?;
    Ok(ExitCode::SUCCESS)
}

pub fn add(
    Add {
        source,
        package,
        watch,
        sources,
    }: Add,
) -> Result<ExitCode> {
    let overrides = sources.into_overrides();
    let home = Config::load(&overrides)?.places.home;
    say_home(&home)?;
    for (file, other) in install::entries_with_another_home(&home) {
        let (file, other, zmcp) = (file.display(), other.display(), program());
        terminal::print_to_stderr(&format!(
            "warning: {file} starts zmcp with the home {other}, so that client will not see this plugin; `{zmcp} install` points it here"
        ));
    }
    let source = Source::open(&source, package)?;
    let add_once = async || add_and_show(&source, Config::load(&overrides)?).await;
    block_on(Builder::new_current_thread(), async {
        let watched = match &source.kind {
            _ if !watch => return add_once().await.map(|()| ExitCode::SUCCESS),
            SourceKind::Library(path) | SourceKind::Crate(path) => path,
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

async fn add_and_show(source: &Source, mut config: Config) -> Result<()> {
    let added = authoring::add(&source.library()?, &config).await?;
    say(format!("Added {}", added.display()))?;
    // Only the plugin is of interest, and an upstream may be slow.
    config
        .upstreams
        .values_mut()
        .for_each(|upstream| upstream.enabled = false);
    let survey = Survey::of(config).await;
    survey
        .plugins
        .iter()
        .filter(|plugin| plugin.profile().file == added)
        .try_for_each(|plugin| show(plugin, &survey))?;
    let own = survey
        .problems
        .iter()
        .map(ToString::to_string)
        .filter(|problem| problem.contains(&*added.to_string_lossy()));
    own.for_each(|problem| terminal::print_to_stderr(&format!("warning: {problem}")));
    Ok(())
}

pub fn remove(name: &str, sources: Sources) -> Result<ExitCode> {
    let config = Config::load(&sources.into_overrides())?;
    let (name, files): (String, Vec<PathBuf>) = authoring::remove(name, &config)?;
    files
        .iter()
        .try_for_each(|file| say(format!("Removed {}", file.display())))?;
    if let Some(data) = Some(config.data_dir(&name)).filter(|data| data.exists()) {
        say(format!(
            "Its data stays in {}",
            os::real_path(&data).display()
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn check(sources: Sources) -> Result<ExitCode> {
    let (config, mistakes) = Config::inspect(&sources.into_overrides())?;
    say_home(&config.places.home)?;
    let survey = block_on(Builder::new_current_thread(), async {
        Ok(Survey::of(config).await)
    })?;
    survey
        .plugins
        .iter()
        .try_for_each(|plugin| show(plugin, &survey))?;
    let relayed = survey
        .catalog
        .tools
        .values()
        .filter(|tool| tool.profile().kind == "upstream");
    let relayed: Vec<Value> = relayed.map(|tool| json!(tool.spec)).collect();
    if !relayed.is_empty() {
        say("From upstreams:")?;
        terminal::print_tools(&relayed)?;
    }
    let resources = survey.resources.len();
    say(format!(
        "Prompts: {}. Resources: {resources}.",
        survey.catalog.prompts.len()
    ))?;
    // The gaps that break grants are reported as problems instead.
    let mut lesser_gaps = survey.gaps.iter().filter(|gap| !gap.breaks_grants());
    lesser_gaps.try_for_each(|gap| say(format!("This system cannot {gap}.")))?;
    let mut problems: Vec<_> = mistakes
        .into_iter()
        .map(|mistake| mistake.adding(" (zmcp does not start until this is fixed)"))
        .collect();
    problems.extend(survey.problems);
    problems.iter().try_for_each(say)?;
    say(match problems.len() {
        0 => "No problems.".to_owned(),
        1 => "1 problem.".to_owned(),
        count => format!("{count} problems."),
    })?;
    Ok(if problems.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn show(plugin: &Plugin, survey: &Survey) -> Result<()> {
    say(format!(
        "The plugin `{}` may use {}",
        plugin.profile().name,
        plugin.describe_grants(&survey.gaps)
    ))?;
    let tools: Vec<Value> = survey
        .catalog
        .tools
        .values()
        .filter(|tool| tool.profile().file == plugin.profile().file)
        .map(|tool| json!(tool.spec))
        .collect();
    Ok(terminal::print_tools(&tools)?)
}
