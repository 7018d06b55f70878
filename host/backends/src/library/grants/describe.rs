//! Describes a plugin's grants for the operator, and for the model that calls its tools.

use std::path::PathBuf;

use zmcp_plugin_api::wire::Access;
use zmcp_protocol::ToolSpec;
use zmcp_sandbox::Gap;

use super::Grants;

impl Grants {
    /// Describes the grants using the config's key names. If `gaps` means that a key is not
    /// enforced, the description gives the plugin's actual access instead.
    pub fn describe(&self, gaps: &[Gap]) -> String {
        let env: Vec<&String> = (self.env.iter().map(|(name, _)| name))
            .chain(&self.unset_env)
            .collect();
        if !self.is_sandboxed {
            return format!("sandbox = false, env = {env:?}");
        }
        let own = if self.runs_untrusted_code {
            "a temporary folder for each call"
        } else {
            "its data and temporary folders"
        };
        let files = if gaps.contains(&Gap::Files) {
            "all of your files (`read` and `write` are not enforced)".to_owned()
        } else {
            let (read, write) = (self.granted(Access::Read), self.granted(Access::Write));
            format!("read = {read:?}, write = {write:?}")
        };
        let Self {
            network, programs, ..
        } = self;
        if gaps.contains(&Gap::SystemCalls) {
            format!(
                "{own}, and {files}, the network and any program (`network` and `programs` are not enforced), env = {env:?}"
            )
        } else {
            format!("{own}, and {files}, network = {network}, env = {env:?}, programs = {programs}")
        }
    }

    /// Corrects a tool's hints and description for the grants that are in force. Clients decide by
    /// the hints whether to ask the user first.
    pub fn declare_in(&self, tool: &mut ToolSpec) {
        let can_write = !self.granted(Access::Write).is_empty();
        // Untrusted code does whatever it can. A plugin's own code does what its hints say, as long
        // as it has only the kinds of access that it asked for.
        let (is_open_world, is_destructive) = if self.runs_untrusted_code {
            let is_open_world = self.network || !self.is_sandboxed;
            (is_open_world, is_open_world || can_write)
        } else {
            (
                self.network && !self.declares_network,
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
            let paths = self.granted(access);
            (!paths.is_empty()).then(|| format!("{verbs} what is in {paths:?}"))
        };
        let abilities = [
            on_paths("read", Access::Read),
            on_paths("read, change and delete", Access::Write),
            self.network
                .then(|| "use the network, including this machine's own services".to_owned()),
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

    fn granted(&self, access: Access) -> Vec<&PathBuf> {
        (self.paths.iter())
            .filter(|grant| grant.access == access && self.allows(grant))
            .map(|grant| &grant.path)
            .collect()
    }
}
