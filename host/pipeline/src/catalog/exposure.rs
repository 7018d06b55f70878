//! Decides which tools are served. Virtual tools are. A backend's tool is served unless a virtual
//! tool wraps it, or the backend has an `expose` list that omits it or a `hide` list that has it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use zmcp_common::problem::{Problem, Scan};
use zmcp_config::{Config, RawName, VirtualTool};
use zmcp_protocol::schema::portable;

use super::{Catalog, CompiledOffer, Tool};
use crate::{Exposed, virtual_tool};

pub struct Exposure<'a> {
    config: &'a Config,
    offers: &'a [Arc<CompiledOffer>],
    by_name: HashMap<&'a str, Vec<&'a CompiledOffer>>,
    earlier: Option<&'a Catalog>,
}

/// The virtual tools, served or not, indexed by what they may wrap.
#[derive(Default)]
struct Wrappers<'a> {
    /// The backend's name and the tool's, for each `from`.
    wrapped: HashSet<(&'a str, &'a str)>,
    /// Keyed by the lowercased tool name in `from`.
    by_raw_name: HashMap<String, Vec<(&'a String, &'a VirtualTool)>>,
    /// The virtual tools whose `from` names an existing backend but a missing tool.
    dangling: Vec<(&'a String, &'a VirtualTool)>,
}

impl<'a> Exposure<'a> {
    pub fn new(
        config: &'a Config,
        offers: &'a [Arc<CompiledOffer>],
        earlier: Option<&'a Catalog>,
    ) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for offer in offers {
            by_name
                .entry(offer.backend.profile().name.as_str())
                .or_default()
                .push(&**offer);
        }
        Self {
            config,
            offers,
            by_name,
            earlier,
        }
    }

    pub fn served_tools(&self) -> Scan<Arc<Tool>> {
        let (mut scan, mut others, wrappers) = (Scan::default(), Scan::default(), self.wrappers());
        self.add_virtual(&mut scan);
        for offer in self.offers {
            match &offer.backend.profile().expose {
                None => self.add_all(offer, &wrappers, &mut others),
                Some(exposed) => self.add_exposed(offer, exposed, &wrappers, &mut others),
            }
        }
        // Reserve a withdrawn virtual tool's name, so that its calls never reach another tool.
        let reserved: HashSet<_> = self
            .config
            .all_virtual_tools()
            .map(|(name, _)| name)
            .collect();
        for tool in others.report_to(&mut scan.problems) {
            let (name, backend) = (&tool.spec.name, &tool.profile().name);
            scan.add(if reserved.contains(name) {
                Err(self.problem(format!(
                    "the tool `{name}` of `{backend}` is skipped: a virtual tool has that name"
                )))
            } else {
                Ok(tool)
            });
        }
        scan
    }

    fn add_virtual(&self, scan: &mut Scan<Arc<Tool>>) {
        for (name, table) in &self.config.tools {
            let Some(raw) = self.raw_tool(&table.from) else {
                continue;
            };
            let tool = raw.and_then(|raw| {
                let table = with_supplied(table.clone(), &raw);
                self.reused_or(name, &raw, &table, || {
                    virtual_tool::wrap(raw.clone(), name, &table, &self.config.file)
                })
            });
            scan.add(tool.map_err(|reason| {
                self.problem(format!("the virtual tool `{name}` is withdrawn: {reason}"))
            }));
            scan.problems
                .extend(virtual_tool::unset_variables(table).map(|variable| {
                    self.problem(format!(
                        "the virtual tool `{name}` refuses every call: {}",
                        zmcp_config::describe_unset(variable)
                    ))
                }));
        }
    }

    fn add_all(&self, offer: &CompiledOffer, wrappers: &Wrappers, scan: &mut Scan<Arc<Tool>>) {
        let profile = offer.backend.profile();
        let problem = |message| Err(Problem::new(&profile.file, message));
        let is_wrapped = |name: &String| wrappers.wrapped.contains(&(&profile.name, name));
        for (raw_name, tool) in offer.tools() {
            scan.add(match tool {
                Err(reason) => problem(format!("the tool `{raw_name}` is skipped: {reason}")),
                Ok(tool) if is_wrapped(&tool.raw_name) || is_wrapped(&tool.spec.name) => continue,
                Ok(tool) => self.unless_maybe_wrapped(tool.clone(), wrappers),
            });
        }
    }

    fn add_exposed(
        &self,
        offer: &CompiledOffer,
        exposed: &Exposed,
        wrappers: &Wrappers,
        scan: &mut Scan<Arc<Tool>>,
    ) {
        let profile = offer.backend.profile();
        if offer.offer.is_pending {
            return;
        } else if let Some(reason) = misspelt_argument(offer) {
            return scan.add(Err(
                self.problem(format!("no tool of `{}` is served: {reason}", profile.name))
            ));
        }
        let skipped = |name: &str, reason: String| {
            self.problem(format!(
                "`{name}` in `{}` is skipped: {reason}",
                profile.setting("expose")
            ))
        };
        let mistyped = exposed.hide.unmatched(offer.tool_names());
        for pattern in &mistyped {
            let key = profile.setting("hide");
            scan.add(Err(self.problem(format!(
                "`{pattern}` in `{key}` matches no tool, so the tools with a similar name are hidden; correct it or remove it"
            ))));
        }
        for pattern in exposed.expose.unmatched(offer.tool_names()) {
            scan.problems.extend(
                offer
                    .tool(pattern)
                    .err()
                    .map(|reason| skipped(pattern, reason)),
            );
        }
        // A raw tool can be both named in `expose` and wrapped only after a faulty live edit of the config.
        let is_served = |name: &&str| {
            exposed.includes(name)
                && !mistyped.iter().any(|pattern| may_mean(pattern, name))
                && !wrappers.wrapped.contains(&(&profile.name, name))
        };
        for name in offer.tool_names().filter(is_served) {
            let tool = offer.tool(name).map_err(|reason| skipped(name, reason));
            let tool = tool.and_then(|tool| match exposed.expose.names(name) {
                true => Ok(tool),
                false => self.unless_maybe_wrapped(tool, wrappers),
            });
            scan.add(
                tool.and_then(|raw| self.covered(raw).map_err(|reason| skipped(name, reason))),
            );
        }
        let unset = exposed
            .supplied
            .iter()
            .flat_map(virtual_tool::unset_variables);
        scan.problems.extend(unset.map(|variable| {
            let (key, reason) = (
                profile.setting("inject"),
                zmcp_config::describe_unset(variable),
            );
            self.problem(format!(
                "the tools that need `{key}` refuse every call: {reason}"
            ))
        }));
    }

    /// Wraps an exposed tool if it has an argument that its upstream's table supplies.
    fn covered(&self, raw: Arc<Tool>) -> Result<Arc<Tool>, String> {
        let from = RawName {
            source: raw.profile().name.clone(),
            tool: raw.raw_name.clone(),
        };
        let table = with_supplied(VirtualTool::wrapping(from), &raw);
        if table.protected().next().is_none() {
            return Ok(raw);
        }
        self.reused_or(&raw.spec.name, &raw, &table, || {
            virtual_tool::cover(raw.clone(), &table, &self.config.file)
        })
    }

    /// Returns the last snapshot's tool of this name if it wraps the same tool in the same way.
    fn reused_or(
        &self,
        name: &str,
        raw: &Arc<Tool>,
        table: &VirtualTool,
        make: impl FnOnce() -> Result<Tool, String>,
    ) -> Result<Arc<Tool>, String> {
        let earlier = self.earlier.and_then(|earlier| earlier.tools.get(name));
        let is_unchanged = |tool: &&Arc<Tool>| {
            (tool.wraps.as_ref())
                .is_some_and(|own| Arc::ptr_eq(&own.raw, raw) && own.config == *table)
        };
        match earlier.filter(is_unchanged) {
            Some(tool) => Ok(tool.clone()),
            None => make().map(Arc::new),
        }
    }

    fn unless_maybe_wrapped(
        &self,
        tool: Arc<Tool>,
        wrappers: &Wrappers,
    ) -> Result<Arc<Tool>, Problem> {
        let Some(name) = self.possible_wrapper(&tool, wrappers) else {
            return Ok(tool);
        };
        let message = format!(
            "the tool `{}` is hidden, since it may be the raw tool of `{name}`; correct `tools.{name}.from`, or give this {} a `prefix`",
            tool.spec.name,
            tool.profile().kind
        );
        Err(Problem::new(&tool.profile().file, message))
    }

    /// Fail closed: a typo in `from`, a renamed tool or a stray copy of a plugin must not expose the
    /// tool that a virtual one was meant to wrap. Returns that virtual tool's name.
    fn possible_wrapper<'w>(&self, tool: &Tool, wrappers: &Wrappers<'w>) -> Option<&'w String> {
        let own_backend = &tool.profile().name;
        let with_name = |name: &str| {
            wrappers
                .by_raw_name
                .get(&name.to_ascii_lowercase())
                .into_iter()
                .flatten()
        };
        // A backend that is exposed name by name serves nothing else, so a copy of it is harmless.
        let shows_all = |source: &str| {
            self.named(source).iter().any(|offer| {
                (offer.backend.profile().expose.as_ref())
                    .is_none_or(|exposed| exposed.expose.has_wildcards())
            })
        };
        let same_served_name = with_name(&tool.spec.name).find(|(_, table)| {
            let source = &table.from.source;
            self.named(source).is_empty() || source != own_backend && shows_all(source)
        });
        let same_raw_name = || {
            with_name(&tool.raw_name).find(|(_, table)| self.named(&table.from.source).is_empty())
        };
        let renamed = || {
            let mut dangling = wrappers
                .dangling
                .iter()
                .filter(|(_, table)| table.from.source == *own_backend)
                .peekable();
            let arguments = dangling
                .peek()
                .map(|_| portable::merged(tool.input.source()))?;
            dangling.find(|(_, table)| {
                table.from.tool.eq_ignore_ascii_case(&tool.raw_name)
                    || portable::properties(&arguments)
                        .keys()
                        .any(|argument| table.protects(argument))
            })
        };
        same_served_name
            .or_else(same_raw_name)
            .or_else(renamed)
            .map(|(name, _)| *name)
    }

    fn wrappers(&self) -> Wrappers<'a> {
        let mut wrappers = Wrappers::default();
        for (name, table) in self.config.all_virtual_tools() {
            let RawName { source, tool } = &table.from;
            wrappers.wrapped.insert((source, tool));
            wrappers
                .by_raw_name
                .entry(tool.to_ascii_lowercase())
                .or_default()
                .push((name, table));
            if self
                .named(source)
                .first()
                .is_some_and(|offer| offer.tool(tool).is_err())
            {
                wrappers.dangling.push((name, table));
            }
        }
        wrappers
    }

    /// Looks up the tool that `from` names. Returns `None`, not an error, if its backend is
    /// disabled or has not connected yet.
    fn raw_tool(&self, RawName { source, tool }: &RawName) -> Option<Result<Arc<Tool>, String>> {
        match self.named(source) {
            [offer] => (!offer.offer.is_pending)
                .then(|| misspelt_argument(offer).map_or_else(|| offer.tool(tool), Err)),
            [] => (self.config.serves_plugin(source))
                .then(|| Err(format!("`{source}` is neither an upstream nor a plugin"))),
            [first, second, ..] => {
                let [first, second] = [first, second].map(|offer| offer.backend.profile().kind);
                Some(Err(format!(
                    "`{source}` is the name of both the {first} and the {second}; rename the {second}"
                )))
            }
        }
    }

    fn named(&self, backend: &str) -> &[&'a CompiledOffer] {
        self.by_name.get(backend).map_or(&[], Vec::as_slice)
    }

    fn problem(&self, message: String) -> Problem {
        Problem::new(&self.config.file, message)
    }
}

fn with_supplied(table: VirtualTool, raw: &Tool) -> VirtualTool {
    match raw.profile().supplied() {
        Some(supplied) => table.also_supplying(supplied, raw.argument_names().iter()),
        None => table,
    }
}

/// Fail closed: after a typo in an upstream's `fixed` or `inject`, the model could set the argument
/// that was meant. Returns a description of such a typo.
fn misspelt_argument(offer: &CompiledOffer) -> Option<String> {
    let supplied = offer.backend.profile().supplied()?;
    let tools = offer.tools().filter_map(|(_, tool)| tool.as_ref().ok());
    let arguments: Vec<String> = tools.flat_map(|tool| tool.argument_names()).collect();
    let name = supplied.unused_name(&arguments)?;
    Some(format!(
        "its upstream's `fixed` or `inject` has `{name}`, which no tool takes; they take {:?}",
        BTreeSet::from_iter(&arguments)
    ))
}

/// Whether an entry of `hide` that matches nothing may be a typo for one that matches this name.
fn may_mean(pattern: &str, name: &str) -> bool {
    const MAX_TYPOS: usize = 2;
    let (pattern, name) = (pattern.to_lowercase(), name.to_lowercase());
    let literal = pattern.trim_matches('*');
    let allowed = MAX_TYPOS.min(literal.len() / 4);
    let boundaries: Vec<usize> = name
        .char_indices()
        .map(|(index, _)| index)
        .chain([name.len()])
        .collect();
    let starts = if pattern.starts_with('*') {
        &boundaries[..]
    } else {
        &boundaries[..1]
    };
    let ends = if pattern.ends_with('*') {
        &boundaries[..]
    } else {
        &boundaries[boundaries.len() - 1..]
    };
    let mut parts = starts.iter().flat_map(|&start| {
        ends.iter()
            .filter_map(move |&end| (start <= end).then_some(start..end))
    });
    parts.any(|part| {
        part.len().abs_diff(literal.len()) <= allowed
            && strsim::osa_distance(&name[part], literal) <= allowed
    })
}
