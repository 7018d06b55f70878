//! `zmcp check`, and how it and `add` show a plugin or an upstream.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::runtime::Builder;
use zmcp_backends::plugins::Plugin;
use zmcp_client::terminal;
use zmcp_config::{Config, quote_list};

use super::{arguments::Sources, block_on, say, say_home};
use crate::app::Survey;

pub fn run(sources: Sources) -> Result<ExitCode> {
    let (config, mistakes) = Config::inspect(&sources.into_overrides())?;
    say_home(&config.places.home)?;
    let survey = block_on(Builder::new_current_thread(), async {
        Ok(Survey::of(config, None).await)
    })?;
    for plugin in survey.plugins.iter().chain(&survey.upstreams) {
        show(plugin.as_ref(), &survey)?;
    }
    let (prompts, resources) = (survey.catalog.prompts.len(), survey.resources.len());
    let skills = survey.catalog.skills.len();
    say(format!(
        "Prompts: {prompts}. Resources: {resources}. Skills: {skills}."
    ))?;
    // The gaps that break grants are reported as problems instead.
    let mut lesser_gaps = survey.gaps.iter().filter(|gap| !gap.breaks_grants());
    lesser_gaps.try_for_each(|gap| say(format!("This system cannot {gap}.")))?;

    let mut problems: Vec<_> = mistakes
        .into_iter()
        .map(|mistake| mistake.adding(" (zmcp does not start until this is fixed)"))
        .collect();
    problems.extend(survey.problems);
    // Warnings come first, so that many of them do not push a problem off the screen.
    let warnings = problems.extract_if(.., |problem| problem.is_warning());
    let warnings = Vec::from_iter(warnings);
    warnings.iter().chain(&problems).try_for_each(say)?;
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

/// Says what it may touch, and lists its tools.
pub fn show(plugin: &dyn Plugin, survey: &Survey) -> Result<()> {
    let (profile, offer) = (plugin.profile(), plugin.offer());
    say(format!(
        "The {} `{}` {}",
        profile.kind,
        profile.name,
        plugin.describe_access(&survey.gaps)
    ))?;
    terminal::print_tools(&Vec::<Value>::from_iter(
        survey.tools_of(plugin).map(|tool| json!(tool)),
    ))?;
    let is_hidden = profile
        .expose
        .as_ref()
        .is_some_and(|exposed| exposed.expose.is_empty());
    if is_hidden && !offer.tools.is_empty() {
        let names = quote_list(offer.tools.iter().flatten().map(|tool| &tool.name));
        say(format!(
            "  It exposes no tools. To serve them, put `expose = [\"*\"]` in its table, or choose among {names}"
        ))?;
    }
    let counts = [
        offer.prompts.len(),
        offer.resources.len(),
        offer.templates.len(),
    ];
    if profile.is_mcp_server && counts != [0; 3] {
        let [prompts, resources, templates] = counts;
        say(format!(
            "  Its prompts: {prompts}, resources: {resources}, resource templates: {templates}"
        ))?;
    }
    Ok(())
}

/// Prints the problems that mention a file or a name.
pub fn warn_of_problems(survey: &Survey, mention: &str) {
    for problem in survey.problems.iter().map(ToString::to_string) {
        if problem.contains(mention) {
            terminal::print_to_stderr(&format!("warning: {problem}"));
        }
    }
}
