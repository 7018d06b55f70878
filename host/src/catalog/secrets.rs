//! Which secrets are hidden in what each source sends.

use std::{collections::HashMap, sync::Arc};

use super::Offer;
use crate::{
    config::Config,
    secrets::{Secrets, is_plain_word},
};

pub struct KnownSecrets {
    /// Hidden in everything, since one source may read what another was given.
    pub everywhere: Arc<Secrets>,
    /// A secret that is a plain word is hidden only for the source that is given it. From any other,
    /// the password `postgres` is just a word.
    plain_words: HashMap<String, Arc<Secrets>>,
}

impl KnownSecrets {
    pub(super) fn new(config: &Config, offers: &[Arc<Offer>]) -> Self {
        let configured = (config.secrets.by_source())
            .flat_map(|(source, secrets)| secrets.iter().map(move |secret| (source, secret)));
        let of_plugins = (offers.iter().map(|offer| &offer.plugin))
            .flat_map(|plugin| plugin.secrets().map(|secret| (plugin.name(), secret)));
        let (mut everywhere, mut plain_words) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (source, secret) in configured.chain(of_plugins) {
            if is_plain_word(secret) {
                plain_words.entry(source).or_default().push(secret.clone());
            } else {
                everywhere.push(secret.clone());
            }
        }
        Self {
            everywhere: Arc::new(everywhere.into_iter().collect()),
            plain_words: (plain_words.into_iter())
                .map(|(source, words)| (source.to_owned(), Arc::new(words.into_iter().collect())))
                .collect(),
        }
    }

    pub fn only_for(&self, source: &str) -> Option<&Arc<Secrets>> {
        self.plain_words.get(source)
    }
}
