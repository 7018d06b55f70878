//! One backend's offer, checked and compiled once, and shared by every snapshot that has it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use url::Url;
use zmcp_common::problem::Problem;
use zmcp_protocol::{PromptSpec, ResourceSpec, UriTemplate};

use super::{Listed, Template, Tool};
use crate::{Backend, Offer, Rejected};

pub struct CompiledOffer {
    pub backend: Arc<dyn Backend>,
    pub offer: Arc<Offer>,
    /// In the order of `offer.tools`. Each is compiled at first use, since a backend may offer
    /// thousands of tools and have one of them exposed.
    tools: Vec<OnceLock<Result<Arc<Tool>, String>>>,
    /// Each tool's position, by its name in the offer.
    positions: HashMap<String, usize>,
    pub prompts: Vec<Arc<Listed<PromptSpec>>>,
    pub resources: Vec<Arc<Listed<ResourceSpec>>>,
    pub templates: Vec<Arc<Listed<Template>>>,
    pub problems: Vec<Problem>,
}

impl CompiledOffer {
    pub fn new(backend: Arc<dyn Backend>, offer: Arc<Offer>) -> Self {
        let mut problems = offer.problems.clone();
        let rejected = |name: &String, reason| Rejected {
            name: name.clone(),
            reason,
        };
        let prompts = check("prompt", &offer.prompts, &backend, &mut problems, |spec| {
            if spec.name.is_empty() {
                return Err(rejected(&spec.name, "its name is empty".to_owned()));
            }
            Ok(spec.clone())
        });
        let resources = check(
            "resource",
            &offer.resources,
            &backend,
            &mut problems,
            |spec| {
                let invalid = |_| {
                    rejected(
                        &spec.about.name,
                        format!("`{}` is not a URI such as notes://all", spec.uri),
                    )
                };
                Url::parse(&spec.uri).map(|_| spec.clone()).map_err(invalid)
            },
        );
        let templates = check(
            "resource template",
            &offer.templates,
            &backend,
            &mut problems,
            |spec| {
                let parse = if backend.profile().is_mcp_server {
                    UriTemplate::parse_foreign
                } else {
                    UriTemplate::parse
                };
                let pattern = parse(&spec.uri_template)
                    .map_err(|reason| rejected(&spec.about.name, reason))?;
                Ok(Template {
                    listed: spec.clone(),
                    pattern,
                })
            },
        );
        let mut compiled = Self {
            tools: offer.tools.iter().map(|_| OnceLock::new()).collect(),
            positions: HashMap::new(),
            prompts,
            resources,
            templates,
            problems,
            backend,
            offer,
        };
        // In reverse, so that the first of two with the same name wins.
        let positions = (0..compiled.tools.len()).rev();
        compiled.positions = positions
            .map(|position| (compiled.tool_name(position).to_owned(), position))
            .collect();
        compiled
    }

    /// Compiles all of the tools, and returns each with its name in the offer.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &Result<Arc<Tool>, String>)> {
        (0..self.tools.len()).map(|position| (self.tool_name(position), self.tool_at(position)))
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        (0..self.tools.len()).map(|position| self.tool_name(position))
    }

    /// The error says why there is no such tool to serve.
    pub fn tool(&self, name: &str) -> Result<Arc<Tool>, String> {
        let profile = self.backend.profile();
        // Without an `expose` list, the config may also use the prefixed name that clients see.
        let without_prefix = || {
            let prefix = profile
                .prefix
                .as_ref()
                .filter(|_| profile.expose.is_none())?;
            self.positions
                .get(name.strip_prefix(prefix)?.strip_prefix('_')?)
        };
        let Some(&position) = self.positions.get(name).or_else(without_prefix) else {
            let names: Vec<&str> = self.tool_names().take(50).collect();
            return Err(format!(
                "`{}` has no tool `{name}`; it has {names:?}",
                profile.name
            ));
        };
        self.tool_at(position).clone()
    }

    fn tool_name(&self, position: usize) -> &str {
        match &self.offer.tools[position] {
            Ok(spec) => &spec.name,
            Err(rejected) => &rejected.name,
        }
    }

    fn tool_at(&self, position: usize) -> &Result<Arc<Tool>, String> {
        self.tools[position].get_or_init(|| {
            let spec = self.offer.tools[position]
                .clone()
                .map_err(|rejected| rejected.reason)?;
            Tool::offered(spec, &self.backend, &self.offer).map(Arc::new)
        })
    }
}

/// Returns the entries that pass `compile`, and adds a problem for each of the others.
fn check<S, T>(
    kind: &str,
    entries: &[Result<S, Rejected>],
    backend: &Arc<dyn Backend>,
    problems: &mut Vec<Problem>,
    compile: impl Fn(&S) -> Result<T, Rejected>,
) -> Vec<Arc<Listed<T>>> {
    let mut listed = Vec::new();
    for entry in entries {
        match entry.as_ref().map_err(Rejected::clone).and_then(&compile) {
            Ok(spec) => listed.push(Arc::new(Listed {
                spec,
                backend: backend.clone(),
            })),
            Err(Rejected { name, reason }) => {
                problems.push(Problem::new(
                    &backend.profile().file,
                    format!("the {kind} `{name}` is skipped: {reason}"),
                ));
            }
        }
    }
    listed
}
