//! Decides which tools are served. Virtual tools are. A backend's tool is served unless a virtual
//! tool wraps it, or the backend has an `expose` list that omits it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use zmcp_common::problem::{Problem, Scan};
use zmcp_config::{Config, RawName, VirtualTool};
use zmcp_protocol::schema::portable;

use super::{Catalog, CompiledOffer, Tool};
use crate::virtual_tool;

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
                let earlier = self.earlier.and_then(|earlier| earlier.tools.get(name));
                let is_unchanged = |tool: &&Arc<Tool>| {
                    (tool.wraps.as_ref()).is_some_and(|wrapped| {
                        Arc::ptr_eq(&wrapped.raw, &raw) && wrapped.config == *table
                    })
                };
                match earlier.filter(is_unchanged) {
                    Some(tool) => Ok(tool.clone()),
                    None => virtual_tool::wrap(raw, name, table, &self.config.file).map(Arc::new),
                }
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
                Ok(tool) => match self.possible_wrapper(tool, wrappers) {
                    Some(name) => problem(format!(
                        "the tool `{}` is hidden, since it may be the raw tool of `{name}`; correct `tools.{name}.from`, or give this {} a `prefix`",
                        tool.spec.name, profile.kind
                    )),
                    None => Ok(tool.clone()),
                },
            });
        }
    }

    fn add_exposed(
        &self,
        offer: &CompiledOffer,
        exposed: &[String],
        wrappers: &Wrappers,
        scan: &mut Scan<Arc<Tool>>,
    ) {
        let profile = offer.backend.profile();
        // A raw tool can be both exposed and wrapped only after a faulty live edit of the config.
        let is_served = |name: &&String| {
            !offer.offer.is_pending && !wrappers.wrapped.contains(&(&profile.name, name))
        };
        for name in exposed.iter().filter(is_served) {
            scan.add(offer.tool(name).map_err(|reason| {
                self.problem(format!(
                    "`{name}` in `{}` is skipped: {reason}",
                    profile.setting("expose")
                ))
            }));
        }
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
        // A backend with an `expose` list serves nothing by default, so a copy of it is harmless.
        let shows_all = |source: &str| {
            self.named(source)
                .iter()
                .any(|offer| offer.backend.profile().expose.is_none())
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
            [offer] => (!offer.offer.is_pending).then(|| offer.tool(tool)),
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
