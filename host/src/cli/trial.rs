//! Tests an installed entry: starts it as a desktop client would, and compares what it serves with
//! what `check` finds in this shell.

use std::{collections::BTreeSet, env, ffi::OsString, time::Duration};

use anyhow::{Result, bail};
use clap::Parser;
use serde_json::Value;
use zmcp_client::{InteractiveClient, Options, ResponseTimeout, Target};
use zmcp_config::Config;

use super::arguments::{Arguments, Command};
use crate::{app::Survey, install::ServerEntry};

/// Roughly the time that a desktop client allows a server for starting.
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// The variables that choose what is served, each with the flag that overrides it.
const OWN_VARIABLES: [(&str, &str); 5] = [
    ("ZMCP_CONFIG", "--config"),
    ("ZMCP_PLUGINS", "--plugins"),
    ("ZMCP_PROMPTS", "--prompts"),
    ("ZMCP_RESOURCES", "--resources"),
    ("ZMCP_SKILLS", "--skills"),
];

pub struct Trial {
    /// The number of tools that the client gets.
    pub tools: usize,
    /// The names that are served in this shell but not to the client, grouped by kind, such as
    /// `tools`.
    pub lacking: Vec<(&'static str, Vec<String>)>,
    /// The variables that zmcp uses in this shell but does not get from the client.
    pub variables: Vec<String>,
    /// The warnings that the client's zmcp logs but `check` does not report.
    pub warnings: Vec<String>,
}

impl Trial {
    pub async fn of(entry: &ServerEntry) -> Result<Self> {
        // This comes first, since it fills the cache from which the client's zmcp lists MCP servers.
        let survey = Survey::of(config_in_this_shell(entry)?, None).await;
        let own = (entry.env.iter()).map(|(name, value)| (name.into(), value.into()));
        let mut env = zmcp_sandbox::desktop_environment();
        env.extend(own);
        env.extend(
            [("ZMCP_LOG", "warn"), ("ZMCP_LOG_FORMAT", "json")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        let target = Target::Bare {
            command: entry.command().into_iter().map(OsString::from).collect(),
            env: env.clone(),
            folder: "/".into(),
        };
        let timeout = ResponseTimeout {
            time: START_TIMEOUT,
            setting: None,
        };
        let client =
            InteractiveClient::connect(&target, Options::new(timeout), false, None).await?;
        let trial = Self::compare(&client, &survey, entry, &env).await;
        client.close().await;
        trial
    }

    async fn compare(
        client: &InteractiveClient,
        survey: &Survey,
        entry: &ServerEntry,
        env: &[(OsString, OsString)],
    ) -> Result<Self> {
        let (catalog, tools) = (&survey.catalog, client.tools().await?);
        let for_model = (catalog.tools.values()).filter(|tool| !tool.spec.is_only_for_views());
        let lacking = [
            (
                "tools",
                missing(for_model.map(|tool| &tool.spec.name), &tools, "name"),
            ),
            (
                "skills",
                missing(catalog.skills.keys(), &client.skills().await?, "uri"),
            ),
            (
                "prompts",
                missing(catalog.prompts.keys(), &client.prompts().await?, "name"),
            ),
            (
                "resources",
                missing(survey.resources.iter(), &client.resources().await?, "uri"),
            ),
        ];
        let own = (OWN_VARIABLES.into_iter())
            .filter(|(_, flag)| entry.arguments.iter().all(|argument| argument != flag))
            .map(|(variable, _)| variable);
        // If `XDG_DATA_HOME` is set only here, plugins would use a different data folder under the
        // client.
        let usual_data = env::home_dir().unwrap_or_default().join(".local/share");
        let moves_the_data =
            cfg!(target_os = "linux") && !catalog.config.places.data.starts_with(usual_data);
        let used: BTreeSet<&str> = (survey.plugins.iter().flat_map(|plugin| plugin.variables()))
            .chain(catalog.config.variables())
            .map(String::as_str)
            .chain(own)
            .chain(moves_the_data.then_some("XDG_DATA_HOME"))
            .collect();
        let is_lacking = |name: &&str| {
            env::var_os(name).is_some_and(|value| !value.is_empty())
                && env.iter().all(|(given, _)| given != name)
                && !catalog.config.environment.stored.0.contains_key(*name)
                && !zmcp_sandbox::PLAIN_VARIABLES.contains(name)
        };
        let known: Vec<String> = survey.problems.iter().map(ToString::to_string).collect();
        let logged = client.last_stderr().into_iter().filter_map(|line| {
            Some(
                serde_json::from_str::<Value>(&line).ok()?["message"]
                    .as_str()?
                    .to_owned(),
            )
        });
        Ok(Self {
            tools: tools.len(),
            lacking: lacking
                .into_iter()
                .filter(|(_, names)| !names.is_empty())
                .collect(),
            variables: used
                .into_iter()
                .filter(is_lacking)
                .map(str::to_owned)
                .collect(),
            warnings: logged.filter(|message| !known.contains(message)).collect(),
        })
    }
}

/// Loads the config from the entry's own arguments, which may have been kept from an earlier
/// `install`.
fn config_in_this_shell(entry: &ServerEntry) -> Result<Config> {
    let arguments = Arguments::try_parse_from(entry.command())?;
    let Command::Serve(serve) = arguments.command.unwrap_or(Command::Serve(arguments.serve)) else {
        bail!("its arguments do not start a server");
    };
    Ok(Config::inspect(&serve.into_overrides())?.0)
}

fn missing<'a>(
    expected: impl Iterator<Item = &'a String>,
    listed: &[Value],
    key: &str,
) -> Vec<String> {
    let listed: BTreeSet<&str> = listed
        .iter()
        .filter_map(|entry| entry[key].as_str())
        .collect();
    expected
        .filter(|name| !listed.contains(name.as_str()))
        .cloned()
        .collect()
}
