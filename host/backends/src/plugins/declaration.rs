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

    /// The tools that a library has whatever its settings are.
    pub fn tools(&self) -> &[Value] {
        &self.0.tools
    }

    /// Blocks.
    pub fn terms(&self, name: &str, config: &Config) -> Terms {
        let resolved = settings::resolve(name, &self.0, config);
        let described = self.0.settings.iter();
        Terms {
            settings: described
                .flat_map(|spec| settings::describe(spec, &resolved))
                .collect(),
            settings_mistake: resolved.mistake,
            grants: resolved.grants,
            secrets: resolved.secrets,
        }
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
        let added = self.grants.beyond(earlier.map(|earlier| &earlier.grants));
        (added
            .iter()
            .map(|line| self.secrets.hide(line).into_owned()))
        .collect()
    }
}
