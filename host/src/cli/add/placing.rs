//! The steps that `add` and `update` share: comparing a plugin with the one that it replaces, putting it in
//! place, and showing it.

use anyhow::Result;
use zmcp_backends::{plugins::Declaration, process::Workers};
use zmcp_client::terminal;
use zmcp_config::Config;

use crate::{
    app::Survey,
    authoring::{Origin, Staged},
    cli::{check, say, settings},
};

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
