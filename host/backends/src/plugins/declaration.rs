//! What a plugin's file says about itself, read without granting it anything.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use zmcp_common::secrets::Secrets;
use zmcp_config::Config;
use zmcp_plugin_api::wire::{Access, Folder, Spec};
use zmcp_sandbox::Gap;

use super::Kind;
use crate::{
    library::{self, settings},
    process::{
        Workers,
        grants::{Grants, Summary},
    },
    script,
};

/// A library's spec. A script's has only its needs.
pub struct Declaration(Spec);

/// What a plugin would get under one config.
pub struct Terms {
    pub settings: Vec<Setting>,
    /// Why it cannot run with the settings that it is given.
    pub settings_mistake: Option<String>,
    grants: Grants,
    /// The kinds of access for which the operator's table replaces what the plugin asks for.
    replaced: Vec<Access>,
    secrets: Secrets,
}

/// One of a library's settings. It never has the setting's value, which may be a secret.
#[derive(Serialize)]
pub struct Setting {
    pub name: String,
    pub r#type: String,
    pub description: String,
    pub required: bool,
    pub default: Option<Value>,
    pub default_folder: Option<Folder>,
    pub variable: Option<String>,
    /// The access that the plugin gets, if the setting is a path.
    pub access: Option<Access>,
    pub is_set: bool,
    #[serde(skip)]
    pub example: Value,
}

impl Declaration {
    /// A library is loaded in a sandbox, and a script is not run. The error gives the reason and its fix.
    pub async fn read(
        name: &str,
        kind: Kind,
        path: &Path,
        config: &Config,
        workers: &Workers,
    ) -> Result<Self, String> {
        Ok(Self(match kind {
            Kind::Library => library::spec_of(name, path, config, workers).await?,
            Kind::Script(language) => Spec {
                needs: script::needs(name, language, path)?,
                ..Spec::default()
            },
        }))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    pub fn version(&self) -> Option<&str> {
        self.0.version.as_deref()
    }

    /// Of two files of one plugin, the one with the higher value is served.
    pub fn precedence(&self) -> Option<semver::Version> {
        self.version()?.parse().ok()
    }

    /// The tools that a library has whatever its settings are.
    pub fn tools(&self) -> &[Value] {
        &self.0.tools
    }

    /// Blocks.
    pub fn terms(&self, name: &str, config: &Config) -> Terms {
        let resolved = settings::resolve(name, &self.0, config);
        let (described, table) = (self.0.settings.iter(), config.plugin(name));
        Terms {
            settings: described
                .flat_map(|spec| settings::describe(spec, &resolved))
                .collect(),
            settings_mistake: resolved.mistake,
            grants: resolved.grants,
            replaced: [(Access::Read, &table.read), (Access::Write, &table.write)]
                .into_iter()
                .filter_map(|(access, chosen)| chosen.is_some().then_some(access))
                .collect(),
            secrets: resolved.secrets,
        }
    }
}

impl Setting {
    /// Whether this gives the plugin all that `other` does, whatever the config and the environment hold.
    fn allows_all_of(&self, other: &Self) -> bool {
        (self.access == other.access || self.access == Some(Access::Write))
            && (&self.name, &self.default, self.default_folder)
                == (&other.name, &other.default, other.default_folder)
    }
}

impl Terms {
    /// As [`Plugin::describe_access`](super::Plugin::describe_access).
    pub fn describe_access(&self, gaps: &[Gap]) -> String {
        format!("may use {}", self.secrets.hide(&self.grants.describe(gaps)))
    }

    pub fn summary(&self, gaps: &[Gap]) -> Summary {
        self.grants.summary(gaps, &self.secrets)
    }

    /// Describes each access that these terms have and `earlier` ones lack.
    pub fn beyond(&self, earlier: Option<&Self>) -> Vec<String> {
        let mut added = self.grants.beyond(earlier.map(|earlier| &earlier.grants));
        // A setting's value may come from a variable that only the client has, so its rule counts too.
        let had = |setting: &&Setting| {
            earlier
                .iter()
                .flat_map(|earlier| &earlier.settings)
                .any(|old| old.allows_all_of(setting))
        };
        for setting in self.settings.iter().filter(|setting| !had(setting)) {
            let verb = match setting
                .access
                .filter(|access| !self.replaced.contains(access))
            {
                Some(Access::Read) => "read",
                Some(Access::Write) => "change",
                None => continue,
            };
            added.push(format!(
                "{verb} whatever its setting `{}` names",
                setting.name
            ));
        }
        (added
            .iter()
            .map(|line| self.secrets.hide(line).into_owned()))
        .collect()
    }
}
