//! Collects the secrets that the config holds or names.

use std::collections::{BTreeMap, BTreeSet};

use zmcp_common::secrets::rule;

use super::{Environment, file::File, variables::Variable};

/// The secrets, keyed by the plugin or upstream that receives them. zmcp's own secrets, and
/// all the stored ones, are under the empty name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecretValues(BTreeMap<String, BTreeSet<String>>);

impl SecretValues {
    pub(super) fn of(file: &File, variables: &[Variable], environment: &Environment) -> Self {
        let mut all = Self::default();
        let tokens = file.auth.static_tokens().iter().map(|each| &each.token);
        let signing_key = file.server.signing_key.iter().map(|key| &key.0);
        all.add("", tokens.chain(signing_key).cloned());
        for (name, plugin) in &file.plugins {
            all.add(name, rule::in_members(&plugin.settings));
        }
        for (name, upstream) in &file.upstreams {
            all.add(name, upstream.secrets(environment));
        }
        for tool in file.tools.values() {
            all.add(&tool.from.source, tool.secrets(environment));
        }
        // A variable's name may mark a secret even if the key's name does not, as in
        // `X-Shop = "${SHOP_TOKEN}"`.
        for Variable { name, value, keys } in variables {
            let source = match &keys[..] {
                [section, tool, ..] if section == "tools" => {
                    file.tools.get(tool).map_or("", |tool| &tool.from.source)
                }
                [section, source, ..] if section == "plugins" || section == "upstreams" => source,
                _ => continue,
            };
            all.add(source, environment.secrets_in(name, value));
        }
        for (name, value) in &environment.stored.0 {
            all.add("", environment.secrets_in(name, value));
        }
        all
    }

    pub fn given_to(&self, source: &str) -> impl Iterator<Item = &String> {
        self.0.get(source).into_iter().flatten()
    }

    pub fn by_source(&self) -> impl Iterator<Item = (&str, &BTreeSet<String>)> {
        (self.0.iter()).map(|(source, secrets)| (source.as_str(), secrets))
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        for (source, secrets) in other.by_source() {
            self.add(source, secrets.iter().cloned());
        }
    }

    fn add(&mut self, source: &str, secrets: impl IntoIterator<Item = String>) {
        self.0.entry(source.to_owned()).or_default().extend(secrets);
    }
}
