//! Decides which tools are served: the virtual ones, those of plugins that no virtual one stands
//! in front of, and those of upstreams that `expose` names.

use std::{collections::HashSet, sync::Arc};

use super::{Offer, Tool};
use crate::{
    config::{Config, Injection, RawName, VirtualTool},
    problem::{Problem, Scan},
    schema::portable,
    upstream::Listing,
    virtual_tools,
};

pub struct Sources<'a> {
    pub config: &'a Config,
    pub offers: &'a [Arc<Offer>],
    pub upstreams: &'a [Listing],
}

impl Sources<'_> {
    pub fn served_tools(&self) -> Scan<Arc<Tool>> {
        let mut scan = Scan::default();
        self.add_virtual(&mut scan);
        let mut others = Scan::default();
        self.add_of_plugins(&mut others);
        self.add_exposed(&mut others);
        let virtual_names: HashSet<_> = self
            .config
            .all_virtual_tools()
            .map(|(name, _)| name)
            .collect();
        // Also while that one is withdrawn, so that its calls never reach another tool.
        for tool in others.report_to(&mut scan.problems) {
            let name = &tool.spec.name;
            scan.add(if virtual_names.contains(name) {
                Err(self.problem(format!(
                    "the tool `{name}` of `{}` is skipped: a virtual tool has that name",
                    tool.source.name()
                )))
            } else {
                Ok(tool)
            });
        }
        scan
    }

    fn add_virtual(&self, scan: &mut Scan<Arc<Tool>>) {
        for (name, own) in &self.config.tools {
            let Some(raw) = self.raw_tool(&own.from) else {
                continue;
            };
            let tool = raw.and_then(|raw| Tool::over(raw, name, own, self.config));
            scan.add(tool.map(Arc::new).map_err(|reason| {
                self.problem(format!("the virtual tool `{name}` is withdrawn: {reason}"))
            }));
            for injection in own.inject.values() {
                if let Injection::Variable(variable) = injection
                    && virtual_tools::resolve(injection, None)
                        .is_none_or(|value| virtual_tools::is_blank(&value))
                {
                    scan.add(Err(self.problem(format!("the virtual tool `{name}` refuses every call: the environment variable {variable} is not set"))));
                }
            }
        }
    }

    fn add_of_plugins(&self, scan: &mut Scan<Arc<Tool>>) {
        for (offer, tool) in self
            .offers
            .iter()
            .flat_map(|offer| offer.tools.iter().map(move |tool| (offer, tool)))
        {
            let is_raw = |own: &VirtualTool| {
                own.from.source == offer.plugin.name() && has_name(tool, &own.from.tool)
            };
            if self.config.all_virtual_tools().any(|(_, own)| is_raw(own)) {
                continue;
            }
            scan.add(match self.config.all_virtual_tools().find(|(_, own)| self.may_mean(own, offer, tool)) {
                Some((name, _)) => Err(Problem::new(
                    offer.plugin.path(),
                    format!("the tool `{}` is hidden, since it may be the raw tool of `{name}`; correct `tools.{name}.from`, or give this plugin a `prefix`", tool.spec.name),
                )),
                None => Ok(tool.clone()),
            });
        }
    }

    /// A slip in `from`, a renamed tool or a stray copy of a plugin must not lay a raw tool bare.
    fn may_mean(&self, own: &VirtualTool, offer: &Offer, tool: &Tool) -> bool {
        let RawName { source, tool: name } = &own.from;
        let is_alike = |other: &str| other.eq_ignore_ascii_case(name);
        match self.offer(source) {
            None => {
                !self.config.upstreams.contains_key(source)
                    && (is_alike(&tool.own_name) || is_alike(&tool.spec.name))
            }
            Some(named) if named.plugin != offer.plugin => is_alike(&tool.spec.name),
            Some(named) if named.tools.iter().any(|tool| has_name(tool, name)) => false,
            Some(_) => {
                is_alike(&tool.own_name)
                    || portable::properties(&portable::merged(tool.input.source()))
                        .keys()
                        .any(|argument| own.protects(argument))
            }
        }
    }

    fn add_exposed(&self, scan: &mut Scan<Arc<Tool>>) {
        for listing in self.upstreams {
            let source = &listing.upstream.name;
            scan.problems.extend(listing.problem.iter().map(|reason| {
                self.problem(format!(
                    "the upstream `{source}` is down, and is tried again: {reason}"
                ))
            }));
            // Only a live edit with a mistake can both expose a raw tool and wrap it.
            let is_wrapped = |name: &String| {
                (self.config.all_virtual_tools())
                    .any(|(_, own)| own.from.source == *source && own.from.tool == *name)
            };
            let exposed = &listing.upstream.config.expose;
            for name in exposed.iter().filter(|name| !is_wrapped(name)) {
                let Some(tool) = self.tool_of(listing, name) else {
                    continue;
                };
                scan.add(tool.map_err(|reason| {
                    self.problem(format!(
                        "`{name}` in `upstreams.{source}.expose` is skipped: {reason}"
                    ))
                }));
            }
        }
    }

    /// `None` where its source is turned off or has not been reached, which is no fault of the tool's.
    fn raw_tool(
        &self,
        RawName { source, tool: name }: &RawName,
    ) -> Option<Result<Arc<Tool>, String>> {
        match (
            self.config.upstreams.contains_key(source),
            self.offer(source),
        ) {
            (true, Some(_)) => Some(Err(format!(
                "`{source}` is both an upstream and a plugin; rename the upstream"
            ))),
            (true, None) => self.tool_of(
                self.upstreams
                    .iter()
                    .find(|listing| listing.upstream.name == *source)?,
                name,
            ),
            (false, Some(offer)) => {
                let found = offer
                    .tools
                    .iter()
                    .find(|tool| has_name(tool, name))
                    .cloned();
                Some(found.ok_or_else(|| {
                    lacks(
                        source,
                        name,
                        offer.tools.iter().map(|tool| tool.own_name.as_str()),
                    )
                }))
            }
            (false, None) if !self.config.serves_plugin(source) => None,
            (false, None) => Some(Err(format!(
                "`{source}` is neither an upstream nor a plugin"
            ))),
        }
    }

    fn tool_of(
        &self,
        Listing {
            upstream, tools, ..
        }: &Listing,
        name: &str,
    ) -> Option<Result<Arc<Tool>, String>> {
        let tools = tools.as_deref()?;
        let listed = tools.iter().find(|tool| tool["name"] == name);
        let listed = listed.ok_or_else(|| {
            lacks(
                &upstream.name,
                name,
                tools.iter().filter_map(|tool| tool["name"].as_str()),
            )
        });
        Some(
            listed
                .and_then(|listed| Tool::of_upstream(listed, upstream, self.config))
                .map(Arc::new),
        )
    }

    fn offer(&self, plugin: &str) -> Option<&Arc<Offer>> {
        self.offers
            .iter()
            .find(|offer| offer.plugin.name() == plugin)
    }

    fn problem(&self, message: String) -> Problem {
        Problem::new(&self.config.file, message)
    }
}

fn has_name(tool: &Tool, name: &str) -> bool {
    tool.own_name == name || tool.spec.name == name
}

fn lacks<'a>(source: &str, name: &str, names: impl Iterator<Item = &'a str>) -> String {
    format!(
        "`{source}` has no tool `{name}`; it has {:?}",
        names.take(50).collect::<Vec<_>>()
    )
}
