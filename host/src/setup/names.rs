//! Names new upstreams, and keeps their tools and prompts from clashing with others.

use std::collections::HashSet;

use zmcp_backends::packages::Package;
use zmcp_pipeline::Backend;

use crate::app::Survey;

/// Returns a name that can also be a prefix, and the source in a virtual tool's `from`.
pub fn plain_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let plain = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    if plain.is_empty() {
        "server".to_owned()
    } else {
        plain
    }
}

/// `mcp-server-git` is `git`, and `@playwright/mcp` is `playwright`.
pub fn name_for_package(package: &Package) -> String {
    let own_words = |name: &str| {
        let words = name.split(['-', '_', '.', '@', '/']);
        Vec::from_iter(words.filter(|word| !["", "mcp", "server"].contains(word))).join("-")
    };
    let short = own_words(package.short_name());
    plain_name(&if short.is_empty() {
        own_words(&package.name)
    } else {
        short
    })
}

/// Returns each of the `new` upstreams that needs a prefix, with a name that it shares with another
/// backend. What was there before keeps its names.
pub fn choose_prefixes(survey: &Survey, new: &[String]) -> Vec<(String, String)> {
    let is_new = |backend: &dyn Backend| {
        backend.profile().kind == "upstream" && new.contains(&backend.profile().name)
    };
    let (catalog, mut prefixed) = (&survey.catalog, Vec::new());
    let all = survey.plugins.iter().chain(&survey.upstreams);
    let (mut fresh, old): (Vec<_>, Vec<_>) = all.partition(|backend| is_new(backend.as_ref()));
    let of_files = catalog
        .prompts
        .iter()
        .filter(|(_, prompt)| prompt.profile().name.is_empty());
    let mut taken: HashSet<(&str, String)> = (old
        .iter()
        .flat_map(|backend| served_names(backend.as_ref())))
    .chain(
        catalog
            .config
            .tools
            .keys()
            .map(|name| ("tool", name.clone())),
    )
    .chain(of_files.map(|(name, _)| ("prompt", name.clone())))
    .collect();
    fresh.sort_by_key(|backend| new.iter().position(|name| *name == backend.profile().name));
    for backend in fresh {
        let names = served_names(backend.as_ref());
        match names.iter().find(|name| taken.contains(name)) {
            Some((kind, name)) if backend.profile().prefix.is_none() => {
                prefixed.push((
                    backend.profile().name.clone(),
                    format!("the {kind} `{name}`"),
                ));
            }
            _ => taken.extend(names),
        }
    }
    prefixed
}

fn served_names(backend: &dyn Backend) -> Vec<(&'static str, String)> {
    let (profile, offer) = (backend.profile(), backend.offer());
    let is_exposed =
        |name: &&String| (profile.expose.as_ref()).is_none_or(|own| own.includes(name));
    let prefix = profile
        .prefix
        .as_ref()
        .map_or(String::new(), |prefix| format!("{prefix}_"));
    let tools = offer
        .tools
        .iter()
        .flatten()
        .map(|tool| &tool.name)
        .filter(is_exposed);
    (tools.map(|name| ("tool", format!("{prefix}{name}"))))
        .chain(
            offer
                .prompts
                .iter()
                .flatten()
                .map(|prompt| ("prompt", prompt.name.clone())),
        )
        .collect()
}
