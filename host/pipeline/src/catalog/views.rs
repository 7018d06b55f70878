//! Ties each tool's view to that tool's own backend. A view is given the tool's arguments and results, so
//! no other backend may supply it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use zmcp_common::problem::Problem;
use zmcp_protocol::{ResourceSpec, ToolSpec};

use super::{Index, Tool};
use crate::Backend;

/// The backend of each `ui://` URI that a served tool names. A server need not list these.
pub struct Views(HashMap<String, Arc<dyn Backend>>);

impl Views {
    pub(super) fn new(
        tools: &BTreeMap<String, Arc<Tool>>,
        resources: &Index<ResourceSpec>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut owners = HashMap::new();
        for (tool, uri) in tools
            .values()
            .filter_map(|tool| Some((tool, tool.spec.view()?)))
        {
            let owner = owners.entry(uri.to_owned()).or_insert_with(|| {
                (resources.get(uri))
                    .map_or(&tool.backend, |listed| &listed.backend)
                    .clone()
            });
            if !Arc::ptr_eq(owner, &tool.backend) {
                let (name, other) = (&tool.spec.name, &owner.profile().name);
                let message = format!(
                    "the tool `{name}` is served without its view, because `{other}` also has {uri}"
                );
                problems.push(Problem::new(&tool.file, message));
            }
        }
        Self(owners)
    }

    pub(super) fn owner_of(&self, uri: &str) -> Option<(&String, &Arc<dyn Backend>)> {
        self.0.get_key_value(uri)
    }

    /// Removes from a copy of a tool's spec a view that belongs to another backend.
    pub fn checked(&self, tool: &Tool, mut spec: ToolSpec) -> ToolSpec {
        let owner = spec.view().and_then(|uri| self.0.get(uri));
        if owner.is_some_and(|owner| !Arc::ptr_eq(owner, &tool.backend)) {
            spec.remove_view();
        }
        spec
    }
}
