//! Something that provides tools through the plugin API, wherever it runs.

use std::{path::Path, sync::Arc};

use zmcp_plugin_api::wire::{Request, Spec};

use super::{CallFailure, Observer, linked::Linked, supervisor::Supervisor};
use crate::{
    config::PluginConfig,
    protocol::{PluginReply, ToolSpec},
    sys::Gap,
};

#[derive(Clone)]
pub enum Plugin {
    Loaded(Arc<Supervisor>),
    Linked(Arc<Linked>),
}

impl Plugin {
    pub fn name(&self) -> &str {
        match self {
            Self::Loaded(plugin) => &plugin.name,
            Self::Linked(plugin) => &plugin.name,
        }
    }

    /// The file to name in a problem.
    pub fn path(&self) -> &Path {
        match self {
            Self::Loaded(plugin) => &plugin.path,
            Self::Linked(plugin) => plugin.name.as_ref(),
        }
    }

    pub fn config(&self) -> &PluginConfig {
        match self {
            Self::Loaded(plugin) => &plugin.config,
            Self::Linked(_) => PluginConfig::defaults(),
        }
    }

    /// What it provides now.
    pub fn spec(&self) -> Arc<Spec> {
        match self {
            Self::Loaded(plugin) => plugin.spec(),
            Self::Linked(plugin) => plugin.spec.clone(),
        }
    }

    /// What it may touch, in the words of the config's keys, where the system has these `gaps`.
    pub fn describe_grants(&self, gaps: &[Gap]) -> String {
        match self {
            Self::Loaded(plugin) => plugin.grants().describe(gaps),
            Self::Linked(_) => "all that the server may".to_owned(),
        }
    }

    /// Corrects a tool's hints and description for the grants that are in force.
    pub fn declare_grants_in(&self, tool: &mut ToolSpec) {
        self.loaded()
            .inspect(|plugin| plugin.grants().declare_in(tool));
    }

    /// The secrets that it is given.
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        self.loaded()
            .into_iter()
            .flat_map(|plugin| plugin.secrets().values())
    }

    /// The server's environment variables that it gets.
    pub fn variables(&self) -> &[String] {
        self.loaded().map_or(&[], |plugin| &plugin.variables)
    }

    pub fn loaded(&self) -> Option<&Supervisor> {
        match self {
            Self::Loaded(plugin) => Some(plugin),
            Self::Linked(_) => None,
        }
    }

    pub fn is_flooding(&self) -> bool {
        matches!(self, Self::Loaded(plugin) if plugin.is_flooding())
    }

    /// Never retries, since the call may have started. Dropping the future asks the plugin to stop.
    pub async fn call(
        &self,
        request: &Request<'_>,
        observer: Option<Observer>,
    ) -> Result<PluginReply, CallFailure> {
        match self {
            Self::Loaded(plugin) => plugin.call(request, observer).await,
            Self::Linked(plugin) => plugin.call(request, observer).await,
        }
    }
}

/// The same build under the same config.
impl PartialEq for Plugin {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Loaded(one), Self::Loaded(other)) => Arc::ptr_eq(one, other),
            (Self::Linked(one), Self::Linked(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}
