//! `zmcp plugins`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tokio::runtime::Builder;
use zmcp_client::terminal::{self, bold, one_line};
use zmcp_common::problem::Problem;
use zmcp_config::{Config, Overrides, own_command};

use super::{arguments::Sources, block_on, say, say_home, settings, with_workers};
use crate::{
    app::{
        Survey,
        inventory::{Inventory, Item, State},
    },
    authoring,
};

#[derive(Args)]
pub struct Plugins {
    /// Show only this one
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(arguments: Plugins) -> Result<ExitCode> {
    let (config, mistakes) = inspect(&arguments.sources.into_overrides())?;
    for mistake in &mistakes {
        terminal::print_to_stderr(&format!(
            "warning: {mistake} (zmcp does not start until this is fixed)"
        ));
    }
    let wanted = (arguments.name)
        .map(|name| authoring::installed_name(&name, &config))
        .transpose()?;
    let mut items = block_on(Builder::new_current_thread(), async {
        let (survey, mistakes) = (&Survey::of(config.clone(), Some(&[])).await, &mistakes);
        Ok(with_workers(&config, async |workers| {
            Inventory {
                survey,
                mistakes,
                workers,
            }
            .items()
            .await
        })
        .await)
    })?;
    items.retain(|item| wanted.as_ref().is_none_or(|wanted| item.name == *wanted));
    if arguments.json {
        terminal::print_json(&json!({ "plugins": items }))?;
        return Ok(ExitCode::SUCCESS);
    }
    say_home(&config.places.home)?;
    if items.is_empty() {
        say(format!(
            "There are no plugins and no upstreams. `{} add` adds one.",
            own_command()
        ))?;
    }
    items.iter().try_for_each(|item| show(item, &config))?;
    Ok(ExitCode::SUCCESS)
}

/// Reads the config despite its mistakes, unless one leaves it unknown which plugins there are.
pub fn inspect(overrides: &Overrides) -> Result<(Config, Vec<Problem>)> {
    let (config, mistakes) = Config::inspect(overrides)?;
    match mistakes.first() {
        Some(first) if config.folders.plugins.is_empty() => Err(first.clone().into()),
        _ => Ok((config, mistakes)),
    }
}

fn show(item: &Item, config: &Config) -> Result<()> {
    let state = match item.state {
        State::Ready => "ready",
        State::Disabled => "disabled",
        State::NeedsSettings => "needs settings",
        State::NeedsSignIn => "needs a sign-in",
        State::Skipped => "skipped",
        State::Broken => "broken",
    };
    let version = item
        .version
        .as_ref()
        .map(|version| format!(" {}", one_line(version)));
    terminal::print_line(format!(
        "\n{}{} ({}): {state}",
        bold(&one_line(&item.name)),
        version.unwrap_or_default(),
        item.kind
    ))?;
    let lines = [
        ("File", item.file.clone()),
        (
            "Origin",
            Some(
                item.origin
                    .as_deref()
                    .unwrap_or("dropped into the folder")
                    .to_owned(),
            ),
        ),
        (
            "Access",
            item.access.as_ref().map(|access| format!("it {access}")),
        ),
        (
            "Tools",
            (!item.tools.is_empty()).then(|| item.tools.join(", ")),
        ),
    ];
    let problems = item
        .problems
        .iter()
        .map(|problem| ("Problem", Some(problem.clone())));
    for (label, text) in lines.into_iter().chain(problems) {
        text.map(|text| say(format!("  {label}: {}", text.replace('\n', " "))))
            .transpose()?;
    }
    settings::show(&item.name, &item.settings, config, "  ")
}
