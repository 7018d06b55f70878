//! One immutable snapshot of everything that is served.

mod exposure;
mod offer;
mod prompt;
mod resource;
mod secrets;
mod tool;

use std::{
    collections::{BTreeMap, btree_map},
    path::Path,
    sync::Arc,
};

use futures_util::future::{BoxFuture, Shared};
pub use offer::Offer;
pub use prompt::Prompt;
pub use resource::{Provider, Resource, Template};
pub use secrets::KnownSecrets;
pub use tool::{Mapping, Source, Tool};

use crate::{config::Config, problem::Problem, resources::FileIndex, upstream::Listing};

/// A large folder takes a while to scan, and only requests for resources wait for that.
pub type PendingFiles = Shared<BoxFuture<'static, Arc<FileIndex>>>;

type Entries<T> = BTreeMap<String, Arc<T>>;

pub struct Catalog {
    pub config: Arc<Config>,
    pub tools: Entries<Tool>,
    pub prompts: Entries<Prompt>,
    /// Those of plugins. Files are in `files`.
    pub resources: Entries<Resource>,
    pub templates: Entries<Template>,
    pub files: PendingFiles,
    pub secrets: KnownSecrets,
    /// What went wrong in putting the sources together.
    pub problems: Vec<Problem>,
}

/// Which lists a client should fetch again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lists {
    pub tools: bool,
    pub prompts: bool,
    pub resources: bool,
}

/// Something that is served under a key that must be its own.
trait Entry {
    const KIND: &str;
    const FIX_FOR_CLASH: &str = "rename or remove one";
    fn key(&self) -> &str;
    fn file(&self) -> &Path;
    /// Whether a client that knows `other` need not hear of this one.
    fn looks_like(&self, other: &Self) -> bool;
}

impl Catalog {
    /// Where two entries have one key, the first keeps it.
    pub fn new(
        config: Arc<Config>,
        offers: &[Arc<Offer>],
        upstreams: &[Listing],
        prompt_files: &[Arc<Prompt>],
        files: PendingFiles,
    ) -> Self {
        let mut problems: Vec<Problem> = offers
            .iter()
            .flat_map(|offer| offer.problems.clone())
            .collect();
        let tools = exposure::Sources {
            config: &config,
            offers,
            upstreams,
        }
        .served_tools()
        .report_to(&mut problems);
        Self {
            secrets: KnownSecrets::new(&config, offers),
            config,
            tools: index(tools.iter(), &mut problems),
            prompts: index(
                prompt_files
                    .iter()
                    .chain(offers.iter().flat_map(|offer| &offer.prompts)),
                &mut problems,
            ),
            resources: index(
                offers.iter().flat_map(|offer| &offer.resources),
                &mut problems,
            ),
            templates: index(
                offers.iter().flat_map(|offer| &offer.templates),
                &mut problems,
            ),
            files,
            problems,
        }
    }

    /// It leaves resource files out of account, since they may still be being scanned.
    pub fn lists_changed_since(&self, earlier: &Self) -> Lists {
        Lists {
            tools: differ(&self.tools, &earlier.tools),
            prompts: differ(&self.prompts, &earlier.prompts),
            resources: differ(&self.resources, &earlier.resources)
                || differ(&self.templates, &earlier.templates),
        }
    }
}

fn index<'a, T: Entry + 'a>(
    entries: impl Iterator<Item = &'a Arc<T>>,
    problems: &mut Vec<Problem>,
) -> Entries<T> {
    let mut indexed = Entries::<T>::new();
    for entry in entries {
        match indexed.entry(entry.key().to_owned()) {
            btree_map::Entry::Vacant(place) => drop(place.insert(entry.clone())),
            btree_map::Entry::Occupied(first) => {
                let (kind, key, first) = (T::KIND, entry.key(), first.get().file().display());
                let message = format!(
                    "the {kind} `{key}` is skipped: {first} has one of that name; {}",
                    T::FIX_FOR_CLASH
                );
                problems.push(Problem::new(entry.file(), message));
            }
        }
    }
    indexed
}

fn differ<T: Entry>(now: &Entries<T>, earlier: &Entries<T>) -> bool {
    let same = |(a, b): (&Arc<T>, &Arc<T>)| Arc::ptr_eq(a, b) || a.looks_like(b);
    now.len() != earlier.len() || !now.values().zip(earlier.values()).all(same)
}
