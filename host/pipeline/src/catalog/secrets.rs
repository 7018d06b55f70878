//! Which secrets are hidden in what each backend sends.

use std::{collections::HashMap, sync::Arc};

use zmcp_common::secrets::{Secrets, is_plain_word};
use zmcp_config::Config;

use crate::Backend;

pub struct KnownSecrets {
    /// Secrets hidden in every backend's output, since one backend may read what another was given.
    /// `None` if there are none.
    pub everywhere: Option<Arc<Secrets>>,
    /// A secret that is an ordinary word is hidden only for the backend that is given it. From any
    /// other backend, the password `postgres` is just a word.
    pub only_for: HashMap<String, Arc<Secrets>>,
}

impl KnownSecrets {
    pub(super) fn new(
        config: &Config,
        backends: &[Arc<dyn Backend>],
        earlier: Option<&Self>,
    ) -> Self {
        let configured = (config.secrets.by_source())
            .flat_map(|(name, secrets)| secrets.iter().map(move |secret| (name, secret)));
        let given = (backends.iter().map(|backend| backend.profile())).flat_map(|profile| {
            profile
                .secrets
                .values()
                .map(|secret| (profile.name.as_str(), secret))
        });
        let (mut everywhere, mut words) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (name, secret) in configured.chain(given) {
            if !is_plain_word(secret) {
                everywhere.push(secret.clone());
            } else if !name.is_empty() {
                words.entry(name).or_default().push(secret.clone());
            }
        }
        let everywhere: Secrets = everywhere.into_iter().collect();
        // Reuse the previous set if it is equal, because its matcher is already built.
        let unchanged = earlier
            .and_then(|earlier| earlier.everywhere.clone())
            .filter(|earlier| **earlier == everywhere);
        Self {
            everywhere: unchanged
                .or_else(|| (!everywhere.is_empty()).then(|| Arc::new(everywhere))),
            only_for: (words.into_iter())
                .map(|(name, words)| (name.to_owned(), Arc::new(words.into_iter().collect())))
                .collect(),
        }
    }
}
