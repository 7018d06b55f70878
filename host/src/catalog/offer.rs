//! What one plugin provides, checked once and shared by every snapshot that has it.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use zmcp_plugin_api::wire::Spec;

use super::{Entry, Prompt, Resource, Template, Tool};
use crate::{plugins::Plugin, problem::Problem};

pub struct Offer {
    pub(super) plugin: Plugin,
    spec: Arc<Spec>,
    pub(super) tools: Vec<Arc<Tool>>,
    pub(super) prompts: Vec<Arc<Prompt>>,
    pub(super) resources: Vec<Arc<Resource>>,
    pub(super) templates: Vec<Arc<Template>>,
    pub(super) problems: Vec<Problem>,
}

impl Offer {
    pub fn new(plugin: Plugin) -> Arc<Self> {
        let (spec, mut problems) = (plugin.spec(), Vec::new());
        Arc::new(Self {
            tools: check(&plugin, &spec.tools, Tool::of_plugin, &mut problems),
            prompts: check(&plugin, &spec.prompts, Prompt::new, &mut problems),
            resources: check(&plugin, &spec.resources, Resource::new, &mut problems),
            templates: check(
                &plugin,
                &spec.resource_templates,
                Template::new,
                &mut problems,
            ),
            problems,
            spec,
            plugin,
        })
    }

    /// False too where the plugin has changed its spec since.
    pub fn is_current_for(&self, plugin: &Plugin) -> bool {
        self.plugin == *plugin && Arc::ptr_eq(&self.spec, &plugin.spec())
    }
}

fn check<S: DeserializeOwned, T: Entry>(
    plugin: &Plugin,
    specs: &[Value],
    new: fn(S, Plugin) -> Result<T, String>,
    problems: &mut Vec<Problem>,
) -> Vec<Arc<T>> {
    let check_one = |spec: &Value| {
        let typed = serde_path_to_error::deserialize(spec).map_err(|error| error.to_string());
        let entry = typed
            .and_then(|typed| new(typed, plugin.clone()))
            .map_err(|reason| {
                let name = spec["name"].as_str().unwrap_or_default();
                problems.push(Problem::new(
                    plugin.path(),
                    format!("the {} `{name}` is skipped: {reason}", T::KIND),
                ));
            });
        entry.ok().map(Arc::new)
    };
    specs.iter().filter_map(check_one).collect()
}
