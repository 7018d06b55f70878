//! Describes every plugin and upstream, whether or not it is served.

use std::path::PathBuf;

use serde::Serialize;
use zmcp_backends::{
    mcp_server,
    packages::Package,
    plugins::{self, Declaration, Plugin, Setting, Summary},
    process::Workers,
};
use zmcp_common::{problem::Problem, secrets::Secrets};
use zmcp_config::{Config, Endpoint, UpstreamConfig, quote_key, quote_word};

use super::Survey;
use crate::authoring::{self, Origin};

#[derive(Serialize)]
pub struct Item {
    pub name: String,
    /// `library` or `script` for a plugin, and `package`, `command` or `remote` for an upstream.
    pub kind: &'static str,
    pub version: Option<String>,
    /// `None` for a file that was put in place by hand.
    pub origin: Option<String>,
    pub file: Option<String>,
    pub state: State,
    /// `None` if zmcp gives it none: it is remote, or is not confined, or cannot be read.
    pub grants: Option<Summary>,
    /// The grants in words, as a phrase to follow its name.
    pub access: Option<String>,
    pub settings: Vec<Setting>,
    pub tools: Vec<String>,
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ready,
    Disabled,
    NeedsSettings,
    NeedsSignIn,
    /// It loads, but another file is served in its place, or `--only` leaves it out.
    Skipped,
    Broken,
}

pub struct Inventory<'a> {
    pub survey: &'a Survey,
    /// The mistakes in the config that would keep a server from starting.
    pub mistakes: &'a [Problem],
    pub workers: &'a Workers,
}

impl Inventory<'_> {
    pub async fn items(&self) -> Vec<Item> {
        let (config, mut items) = (self.config(), Vec::new());
        for (name, file) in authoring::installed(config) {
            items.push(self.plugin(name, file).await);
        }
        items.extend((config.upstreams.iter()).map(|(name, table)| self.upstream(name, table)));
        items
    }

    fn config(&self) -> &Config {
        &self.survey.catalog.config
    }

    async fn plugin(&self, name: String, file: PathBuf) -> Item {
        let (config, gaps) = (self.config(), &self.survey.gaps);
        let kind = plugins::name_of(&file).map_or(plugins::Kind::Library, |(_, kind)| kind);
        let served = (self.survey.plugins.iter())
            .find(|plugin| plugin.profile().file == file)
            .map(AsRef::as_ref);
        let declaration = match file.is_file() {
            true => Declaration::read(&name, kind, &file, config, self.workers).await,
            false => Err("it is a broken link or a special file".to_owned()),
        };
        let terms = declaration
            .as_ref()
            .ok()
            .map(|own| own.terms(&name, config));
        let of_table = self.problems_of_table("plugin", &name);
        let of_file = self
            .survey
            .problems
            .iter()
            .filter(|problem| problem.path() == file);
        let mut problems: Vec<String> = of_file
            .map(ToString::to_string)
            .chain(of_table.iter().cloned())
            .collect();
        if problems.is_empty() {
            problems.extend(declaration.as_ref().err().cloned());
        }
        let state = match (served, &terms) {
            (Some(served), _) => state_of(served),
            // A mistake or an unset variable in its table turns it off too.
            _ if !config.serves_plugin(&name) && !of_table.is_empty() => State::Broken,
            _ if !config.plugin(&name).enabled => State::Disabled,
            (None, None) => State::Broken,
            (None, Some(terms)) if terms.settings_mistake.is_some() => State::NeedsSettings,
            // A script's header can be sound while the script does not start.
            _ if kind.is_script()
                && config.serves_plugin(&name)
                && self
                    .survey
                    .plugins
                    .iter()
                    .all(|other| other.profile().name != name) =>
            {
                State::Broken
            }
            _ => State::Skipped,
        };
        let declared = declaration.iter().flat_map(Declaration::tools);
        let origin = Origin::of(&name, &file).map(|origin| match origin.commit {
            Some(commit) => format!("{} (commit {commit})", origin.source),
            None => origin.source.to_string(),
        });
        Item {
            kind: if kind.is_script() {
                "script"
            } else {
                "library"
            },
            version: (declaration
                .as_ref()
                .ok()
                .and_then(Declaration::version)
                .map(str::to_owned))
            .or_else(|| served?.server_version()),
            origin,
            file: Some(file.to_string_lossy().into_owned()),
            state,
            grants: terms.as_ref().map(|terms| terms.summary(gaps)),
            access: terms.as_ref().map(|terms| terms.describe_access(gaps)),
            tools: match served {
                Some(served) => self.tools_of(served),
                None => declared
                    .filter_map(|tool| Some(tool["name"].as_str()?.to_owned()))
                    .collect(),
            },
            settings: terms.map(|terms| terms.settings).unwrap_or_default(),
            problems,
            name,
        }
    }

    fn upstream(&self, name: &str, table: &UpstreamConfig) -> Item {
        let (config, gaps) = (self.config(), &self.survey.gaps);
        let (served, as_if_enabled) = (
            self.survey.upstream(name),
            mcp_server::as_if_enabled(name, config, self.workers),
        );
        let package = table
            .address()
            .first()
            .and_then(|word| Package::parse(word)?.ok());
        let problems = self.problems_of_table("upstream", name);
        let secrets: Secrets = config
            .secrets
            .by_source()
            .flat_map(|(_, own)| own.iter().cloned())
            .collect();
        let words = table
            .address()
            .into_iter()
            .map(|word| secrets.hide(word).into_owned());
        let is_remote = matches!(table.endpoint(), Ok(Endpoint::Web { .. }));
        Item {
            name: name.to_owned(),
            kind: match &package {
                Some(_) => "package",
                None if is_remote => "remote",
                None => "command",
            },
            version: (package
                .as_ref()
                .and_then(Package::version)
                .map(str::to_owned))
            .or_else(|| served?.server_version())
            .or_else(|| as_if_enabled.as_ref()?.server_version()),
            origin: Some(
                words
                    .map(|word| {
                        if is_remote {
                            word
                        } else {
                            quote_word(&word).into_owned()
                        }
                    })
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            file: None,
            state: match served.filter(|_| as_if_enabled.is_some()) {
                Some(served) if table.enabled => state_of(served),
                // A mistake in its table turns it off too.
                _ if !table.enabled && problems.is_empty() => State::Disabled,
                _ => State::Broken,
            },
            grants: as_if_enabled.as_ref().and_then(|own| own.grants(gaps)),
            access: as_if_enabled.map(|own| own.describe_access(gaps)),
            settings: Vec::new(),
            tools: served
                .map(|served| self.tools_of(served))
                .unwrap_or_default(),
            problems,
        }
    }

    fn tools_of(&self, plugin: &dyn Plugin) -> Vec<String> {
        self.survey
            .tools_of(plugin)
            .map(|tool| tool.name.clone())
            .collect()
    }

    /// Returns the problems in the config file that name a plugin or an upstream.
    fn problems_of_table(&self, kind: &str, name: &str) -> Vec<String> {
        let key = format!("{kind}s.{}", quote_key(name));
        let mentions = [
            format!("{kind} `{name}`"),
            format!("{key}."),
            format!("{key}`"),
            format!("{key}]"),
        ];
        let all = self.mistakes.iter().chain(&self.survey.problems);
        let of_config = all
            .filter(|problem| problem.path() == self.config().file)
            .map(ToString::to_string);
        of_config
            .filter(|text| mentions.iter().any(|mention| text.contains(mention)))
            .collect()
    }
}

fn state_of(plugin: &dyn Plugin) -> State {
    match plugin.failure() {
        Some(failure) if failure.needs_sign_in => State::NeedsSignIn,
        Some(_) => State::Broken,
        None => State::Ready,
    }
}
