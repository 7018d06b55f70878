//! Recognizes a file that would serve a configured plugin under another name.
//!
//! Config is keyed by a plugin's name. So `libexec (1).so`, as a browser saves a second download,
//! would run without the `enabled = false`, the scopes, the grants and the virtual tools of
//! `libexec.so`.

use std::{collections::HashMap, path::PathBuf};

use zmcp_config::Config;
use zmcp_pipeline::Offer;

use super::{Kind, slot::Slot};

/// Shorter names must match exactly, because they are one typo away from too many other names.
const SHORTEST_NAME_WITH_TYPO: usize = 4;

/// The plugins that the config restricts.
pub struct Originals {
    /// The name and the file of the plugin that offers each tool, prompt and resource.
    owners: HashMap<(&'static str, String), (String, PathBuf)>,
    /// The tables whose plugin is missing, broken or not yet run, so that only their names are known.
    tables_without_spec: Vec<String>,
    /// The kinds of those that are still loading.
    loading: Vec<Kind>,
}

impl Originals {
    pub fn among<'a>(slots: impl Iterator<Item = &'a Slot>, config: &Config) -> Self {
        let tables = config.plugins.keys().cloned();
        let mut originals = Self {
            owners: HashMap::new(),
            tables_without_spec: tables
                .filter(|name| config.restricts_plugin(name))
                .collect(),
            loading: Vec::new(),
        };
        for slot in slots.filter(|slot| config.restricts_plugin(&slot.candidate.name)) {
            originals
                .loading
                .extend(slot.is_first_load_pending().then_some(slot.candidate.kind));
            let Some(offer) = slot.offer() else { continue };
            let (name, path) = (&slot.candidate.name, &slot.candidate.path);
            originals.tables_without_spec.retain(|table| table != name);
            let owned = offered(&offer).map(|entry| (entry, (name.clone(), path.clone())));
            originals.owners.extend(owned);
        }
        originals
    }

    /// Whether a file of this kind may be a copy of a plugin that is still loading.
    pub fn may_be_incomplete_for(&self, kind: Kind) -> bool {
        self.loading
            .iter()
            .any(|loading| loading.is_script() == kind.is_script())
    }

    /// Checks a plugin that the config does not mention. If it looks like a restricted plugin,
    /// returns why it must not be served and how to fix that.
    pub fn recognize(&self, name: &str, offer: &Offer) -> Option<String> {
        let key = if name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        {
            name.to_owned()
        } else {
            format!("{name:?}")
        };
        let or_own_table = format!("or give it a table of its own, `[plugins.{key}]`");
        let shared = offered(offer).find_map(|entry| self.owners.get_key_value(&entry));
        if let Some(((kind, entry), (original, path))) = shared {
            return Some(format!(
                "it has the {kind} `{entry}` of {}, and would serve it without the config of the plugin `{original}`; remove it, {or_own_table}",
                path.display()
            ));
        }
        let is_meant = |table: &&String| {
            is_alike(table, name)
                || offer
                    .tools
                    .iter()
                    .flatten()
                    .any(|tool| tool.name == **table)
        };
        let table = self.tables_without_spec.iter().find(is_meant)?;
        Some(format!(
            "`[plugins.{table}]` may be meant for it, and does not apply to it; correct one of the two names, {or_own_table}"
        ))
    }
}

fn offered(offer: &Offer) -> impl Iterator<Item = (&'static str, String)> {
    let tools = offer
        .tools
        .iter()
        .flatten()
        .map(|each| ("tool", &each.name));
    let prompts = offer
        .prompts
        .iter()
        .flatten()
        .map(|each| ("prompt", &each.name));
    let resources = offer
        .resources
        .iter()
        .flatten()
        .map(|each| ("resource", &each.uri));
    let templates = offer
        .templates
        .iter()
        .flatten()
        .map(|each| ("resource template", &each.uri_template));
    (tools.chain(prompts).chain(resources).chain(templates)).map(|(kind, key)| (kind, key.clone()))
}

/// Whether a config table's name was probably meant for this library: it differs by a typo, it is
/// the library's file name, or the library's name extends it (`exec (1)`, `Copy of libexec`).
fn is_alike(table: &str, library: &str) -> bool {
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    let as_file = super::name_of(table.as_ref()).map(|(name, _)| name);
    let (written, actual) = (
        letters(as_file.as_deref().unwrap_or(table)),
        letters(library),
    );
    let allowed_typos = usize::from(actual.len() >= SHORTEST_NAME_WITH_TYPO);
    let has_addition = (library.strip_prefix(table))
        .is_some_and(|addition| !addition.starts_with(char::is_alphabetic));
    let is_part_of =
        |whole: &str, part: &str| part.len() >= SHORTEST_NAME_WITH_TYPO && whole.contains(part);
    has_addition
        || is_part_of(&actual, &written)
        || written.strip_prefix("lib") == Some(&actual)
        || strsim::osa_distance(&written, &actual) <= allowed_typos
}
