//! Describes a plugin's grants for the operator, and for the model that calls its tools.

use std::path::Path;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};
use zmcp_common::secrets::Secrets;
use zmcp_config::{NetworkGrant, describe_unset, quote_list};
use zmcp_plugin_api::wire::Access;
use zmcp_protocol::ToolSpec;
use zmcp_sandbox::Gap;

use super::Grants;

/// Grants as data, with the config's key names.
#[derive(Serialize)]
pub struct Summary {
    /// Whether the other keys are enforced. If not, the plugin can do more than they say.
    pub enforced: bool,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub network: Value,
    pub env: Vec<String>,
    pub programs: bool,
}

impl Grants {
    pub fn summary(&self, gaps: &[Gap], secrets: &Secrets) -> Summary {
        let paths = |access| {
            let paths = self.granted(access);
            paths
                .map(|path| secrets.hide(&path.to_string_lossy()).into_owned())
                .collect()
        };
        Summary {
            enforced: self.is_sandboxed
                && !cfg!(windows)
                && !gaps.iter().any(|gap| gap.breaks_grants()),
            read: paths(Access::Read),
            write: paths(Access::Write),
            network: match &self.network {
                NetworkGrant::Hosts(hosts) if !hosts.0.is_empty() => {
                    hosts.0.iter().map(ToString::to_string).collect()
                }
                flag => json!(*flag == NetworkGrant::Any),
            },
            env: self
                .variable_names()
                .into_iter()
                .map(str::to_owned)
                .collect(),
            programs: self.programs,
        }
    }

    /// Describes the grants using the config's key names. If `gaps` means that a key is not
    /// enforced, the description gives the plugin's actual access instead.
    pub fn describe(&self, gaps: &[Gap]) -> String {
        // A variable such as `TZ` is usually unset, and is no secret.
        let unset = (self.unset_variables.iter())
            .filter(|name| !zmcp_sandbox::PLAIN_VARIABLES.contains(&name.as_str()));
        let unset: String = unset
            .map(|name| format!("; {}", describe_unset(name)))
            .collect();
        self.describe_keys(gaps) + &unset
    }

    /// The names that `env` would have to list for the plugin to keep all that it has.
    pub(super) fn variable_names(&self) -> IndexSet<&str> {
        let names = self.env.iter().map(|(name, _)| name);
        (names
            .chain(&self.unset_variables)
            .chain(&self.setting_variables))
        .map(String::as_str)
        .collect()
    }

    fn describe_keys(&self, gaps: &[Gap]) -> String {
        let env = match self.kind {
            // Its `env` is a table of values, so a list would be wrong to copy.
            "upstream" => String::new(),
            _ => format!(", env = {}", quote_list(self.variable_names())),
        };
        if !self.is_sandboxed {
            return format!("sandbox = false{env}");
        }
        if gaps.contains(&Gap::Sandbox) {
            return format!(
                "all of your files, the network and any program (zmcp has no sandbox on Windows){env}"
            );
        }
        let own = if self.runs_untrusted_code {
            "a temporary folder for each call"
        } else {
            "its data and temporary folders"
        };
        let files = if gaps.contains(&Gap::Files) {
            "all of your files (`read` and `write` are not enforced)".to_owned()
        } else {
            let [read, write] = [Access::Read, Access::Write].map(|access| self.listed(access));
            format!("read = {read}, write = {write}")
        };
        let Self {
            network, programs, ..
        } = self;
        if gaps.contains(&Gap::SystemCalls) {
            format!(
                "{own}, and {files}, the network and any program (`network` and `programs` are not enforced){env}"
            )
        } else if gaps.contains(&Gap::Broker) && *network != NetworkGrant::Any && !network.is_none()
        {
            format!(
                "{own}, and {files}, no network (this system cannot enforce its list of hosts){env}, programs = {programs}"
            )
        } else {
            format!("{own}, and {files}, network = {network}{env}, programs = {programs}")
        }
    }

    /// Corrects a tool's hints and description for the grants that are in force. Clients decide by
    /// the hints whether to ask the user first.
    pub fn declare_in(&self, tool: &mut ToolSpec) {
        let can_write = self.granted(Access::Write).next().is_some();
        let has_network = !self.network.is_none();
        // Untrusted code does whatever it can. A plugin's own code does what its hints say, as long
        // as it has only the kinds of access that it asked for.
        let (is_open_world, is_destructive) = if self.runs_untrusted_code {
            let is_open_world = has_network || !self.is_sandboxed;
            (is_open_world, is_open_world || can_write)
        } else {
            (
                has_network && !self.declares_network,
                can_write && !self.declares_writing && !tool.is_read_only(),
            )
        };
        // A tool without hints already counts as open-world and destructive.
        if let Some(hints) = &mut tool.annotations {
            if is_open_world {
                hints.open_world_hint = Some(true);
            }
            if is_destructive {
                (hints.read_only_hint, hints.destructive_hint) = (Some(false), Some(true));
            }
        }
        if self.runs_untrusted_code {
            let own = tool.description.take().into_iter();
            let sentences: Vec<String> = own.chain([self.reach_of_code()]).collect();
            tool.description = Some(sentences.join("\n\n"));
        }
    }

    fn reach_of_code(&self) -> String {
        if !self.is_sandboxed {
            return "The code runs with no sandbox: it can read, change and delete all of the user's files, and use the network.".to_owned();
        }
        let on_paths = |verbs, access| {
            (self.granted(access).next())
                .map(|_| format!("{verbs} what is in {}", self.listed(access)))
        };
        let abilities = [
            on_paths("read", Access::Read),
            on_paths("read, change and delete", Access::Write),
            match &self.network {
                NetworkGrant::Any => {
                    Some("use the network, including this machine's own services".to_owned())
                }
                hosts => (!hosts.is_none())
                    .then(|| format!("reach {hosts}, through the HTTP proxy in its environment")),
            },
        ];
        let abilities: Vec<String> = abilities.into_iter().flatten().collect();
        if abilities.is_empty() {
            "The code has no network and none of the user's files.".to_owned()
        } else {
            format!(
                "Beyond its own folder, the code can only {}.",
                abilities.join(", and ")
            )
        }
    }

    fn listed(&self, access: Access) -> String {
        quote_list(self.granted(access).map(Path::display))
    }
}
