//! One immutable snapshot of everything that is served.

mod exposure;
mod offer;
mod resource;
mod secrets;
mod skills;
mod tool;
mod views;

use std::{
    collections::{BTreeMap, HashMap, btree_map},
    path::Path,
    sync::Arc,
};

pub use resource::Template;
pub use tool::Tool;
pub use views::Views;
use zmcp_common::problem::Problem;
use zmcp_config::Config;
use zmcp_protocol::{CallError, PromptSpec, ResourceSpec, skills::SkillSpec};

use self::{exposure::Exposure, offer::CompiledOffer, secrets::KnownSecrets};
use crate::{Backend, Caller, Profile};

pub struct Catalog {
    pub config: Arc<Config>,
    pub tools: BTreeMap<String, Arc<Tool>>,
    pub prompts: Index<PromptSpec>,
    /// The resources listed in offers. [`Catalog::list_resources`] also returns those of backends
    /// that claim a URI scheme.
    pub resources: Index<ResourceSpec>,
    pub templates: Index<Template>,
    /// By the URI of their `SKILL.md`.
    pub skills: BTreeMap<String, Arc<SkillSpec>>,
    pub views: Views,
    /// The problems found while combining the offers.
    pub problems: Vec<Problem>,
    pub(crate) secrets: KnownSecrets,
    /// Set while any backend is starting. See [`Offer::starting`](crate::Offer::starting).
    pub(crate) lists_wait_until: Option<tokio::time::Instant>,
    offers: Vec<Arc<CompiledOffer>>,
    /// The backends whose offer claims a URI scheme.
    schemes: Vec<(&'static str, Arc<dyn Backend>)>,
}

/// By name, URI or URI template.
type Index<S> = BTreeMap<String, Arc<Listed<S>>>;

/// A prompt, a resource or a resource template, with the backend that answers for it.
pub struct Listed<S> {
    pub spec: S,
    pub(crate) backend: Arc<dyn Backend>,
}

/// Which lists a client should fetch again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lists {
    pub tools: bool,
    pub prompts: bool,
    pub resources: bool,
}

impl Catalog {
    /// If two backends offer the same name, the first keeps it. Whatever has not changed since
    /// `earlier` is taken from there, so that no schema is compiled twice.
    pub fn new(config: Arc<Config>, backends: &[Arc<dyn Backend>], earlier: Option<&Self>) -> Self {
        let known: HashMap<_, _> = (earlier.iter().flat_map(|earlier| &earlier.offers))
            .map(|compiled| (Arc::as_ptr(&compiled.offer), compiled))
            .collect();
        let compile = |backend: &Arc<dyn Backend>| {
            let offer = backend.offer();
            match known.get(&Arc::as_ptr(&offer)) {
                Some(&compiled) if Arc::ptr_eq(&compiled.backend, backend) => compiled.clone(),
                _ => Arc::new(CompiledOffer::new(backend.clone(), offer)),
            }
        };
        let offers: Vec<_> = backends.iter().map(compile).collect();
        let mut problems: Vec<_> = offers
            .iter()
            .flat_map(|offer| offer.problems.clone())
            .collect();
        let tools = Exposure::new(&config, &offers, earlier)
            .served_tools()
            .report_to(&mut problems);
        let tools = tools
            .iter()
            .map(|tool| (&tool.spec.name, &*tool.file, tool));
        let prompts = (offers
            .iter()
            .filter(|compiled| compiled.offer.skill.is_none()))
        .flat_map(|offer| &offer.prompts);
        let resources = offers.iter().flat_map(|offer| &offer.resources);
        let templates = offers.iter().flat_map(|offer| &offer.templates);
        let (prefix, rename) = (
            "remove one, or give a plugin or an upstream a `prefix` in zmcp.toml",
            "rename or remove one",
        );
        let tools = index(tools, ("tool", prefix), &mut problems);
        let prompts = prompts.map(|each| each.keyed(&each.spec.name));
        let mut prompts = index(prompts, ("prompt", rename), &mut problems);
        skills::add_prompts(&offers, &mut prompts);
        let resources = resources.map(|each| each.keyed(&each.spec.uri));
        let resources = index(resources, ("resource", rename), &mut problems);
        Self {
            views: Views::new(&tools, &resources, &mut problems),
            tools,
            prompts,
            skills: (offers
                .iter()
                .flat_map(|compiled| compiled.offer.skill.clone()))
            .map(|skill| (skill.uri.clone(), skill))
            .collect(),
            resources,
            templates: index(
                templates.map(|each| each.keyed(&each.spec.listed.uri_template)),
                ("resource template", rename),
                &mut problems,
            ),
            secrets: KnownSecrets::new(&config, backends, earlier.map(|earlier| &earlier.secrets)),
            schemes: (offers.iter())
                .filter_map(|compiled| Some((compiled.offer.scheme?, compiled.backend.clone())))
                .collect(),
            lists_wait_until: offers.iter().filter_map(|each| each.offer.starting).max(),
            config,
            problems,
            offers,
        }
    }

    /// Whether a backend may be about to add to the lists for the first time.
    pub fn is_starting(&self) -> bool {
        self.lists_wait_until.is_some()
    }

    /// Joins the operator's instructions and those of each backend that the caller may use.
    pub fn instructions(&self, caller: &Caller) -> Option<String> {
        let of_backends = self.offers.iter().filter_map(|compiled| {
            let (profile, text) = (
                compiled.backend.profile(),
                compiled.offer.instructions.as_ref()?,
            );
            let prefix = (profile.prefix.as_ref())
                .map(|prefix| format!(", whose tools' names start with `{prefix}_` here"));
            (caller.has_scopes(&profile.scopes)).then(|| {
                format!(
                    "From `{}`{}:\n{text}",
                    profile.name,
                    prefix.unwrap_or_default()
                )
            })
        });
        let own = self.config.server.instructions.clone();
        own.into_iter()
            .chain(of_backends)
            .reduce(|all, next| all + "\n\n" + &next)
    }

    /// Returns which lists have changed. A new build or a new prompt file counts as a change even
    /// if its spec is the same, since it may behave differently.
    pub(crate) fn lists_changed_since(&self, earlier: &Self) -> Lists {
        Lists {
            tools: differ(&self.tools, &earlier.tools, |a, b| {
                a.spec == b.spec && a.scopes == b.scopes && Arc::ptr_eq(&a.backend, &b.backend)
            }),
            prompts: differ(&self.prompts, &earlier.prompts, |a, b| {
                a.spec == b.spec && Arc::ptr_eq(&a.backend, &b.backend)
            }),
            resources: differ(&self.resources, &earlier.resources, |a, b| a.spec == b.spec)
                || differ(&self.templates, &earlier.templates, |a, b| {
                    a.spec.listed == b.spec.listed
                }),
        }
    }

    pub(crate) fn prompt(&self, name: &str) -> Result<&Listed<PromptSpec>, CallError> {
        let prompt = self.prompts.get(name).map(Arc::as_ref);
        prompt.ok_or_else(|| CallError::invalid_params(format!("Unknown prompt: {name}")))
    }
}

impl<S> Listed<S> {
    pub fn profile(&self) -> &Profile {
        self.backend.profile()
    }

    fn keyed<'a>(self: &'a Arc<Self>, key: &'a String) -> (&'a String, &'a Path, &'a Arc<Self>) {
        (key, &self.profile().file, self)
    }
}

/// Indexes `(key, file, entry)` triples by key. The first with a key wins, and each duplicate is
/// reported with `fix` as the advice.
fn index<'a, T: 'a>(
    entries: impl Iterator<Item = (&'a String, &'a Path, &'a Arc<T>)>,
    (kind, fix): (&str, &str),
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, Arc<T>> {
    let mut first_by_key = BTreeMap::new();
    for (key, file, entry) in entries {
        match first_by_key.entry(key) {
            btree_map::Entry::Vacant(place) => drop(place.insert((file, entry))),
            btree_map::Entry::Occupied(first) => {
                let first = first.get().0.display();
                let message =
                    format!("the {kind} `{key}` is skipped: {first} has one of that name; {fix}");
                problems.push(Problem::new(file, message));
            }
        }
    }
    first_by_key
        .into_iter()
        .map(|(key, (_, entry))| (key.clone(), entry.clone()))
        .collect()
}

fn differ<T>(
    now: &BTreeMap<String, Arc<T>>,
    earlier: &BTreeMap<String, Arc<T>>,
    is_same: impl Fn(&T, &T) -> bool,
) -> bool {
    let mut pairs = now.values().zip(earlier.values());
    now.len() != earlier.len() || !pairs.all(|(a, b)| Arc::ptr_eq(a, b) || is_same(a, b))
}
