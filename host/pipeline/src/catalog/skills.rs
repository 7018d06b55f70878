//! The catalog's skills: their prompts, and the directories of their files.

use std::{collections::BTreeMap, sync::Arc};

use zmcp_protocol::{About, CallError, PromptSpec, ResourceSpec, file_uri, skills};

use super::{Index, Listed, offer::CompiledOffer};
use crate::{Caller, Catalog};

/// Adds each skill's prompt. One whose name is taken gets another, since neither author chose to compete.
pub(super) fn add_prompts(offers: &[Arc<CompiledOffer>], prompts: &mut Index<PromptSpec>) {
    let of_skills = offers
        .iter()
        .filter(|compiled| compiled.offer.skill.is_some());
    for mut prompt in of_skills.flat_map(|compiled| compiled.prompts.clone()) {
        while prompts.contains_key(&prompt.spec.name) {
            prompt = Arc::new(Listed {
                spec: PromptSpec {
                    name: format!("skill-{}", prompt.spec.name),
                    ..prompt.spec.clone()
                },
                backend: prompt.backend.clone(),
            });
        }
        prompts.insert(prompt.spec.name.clone(), prompt);
    }
}

impl Listed<PromptSpec> {
    pub fn is_of_skill(&self) -> bool {
        self.backend.offer().skill.is_some()
    }
}

impl Catalog {
    /// Returns the files and directories directly inside a `skill://` directory, by URI.
    pub fn directory(
        &self,
        uri: &str,
        caller: &Caller,
    ) -> Result<BTreeMap<String, ResourceSpec>, CallError> {
        let prefix = format!("{}/", uri.trim_end_matches('/'));
        let inside = (self.resources.range(prefix.clone()..))
            .map_while(|(uri, file)| Some((uri.strip_prefix(&prefix)?, file)))
            .filter(|(_, file)| {
                prefix.starts_with(skills::SCHEME) && caller.has_scopes(&file.profile().scopes)
            });
        let children = inside.map(|(path, file)| match path.split_once('/') {
            None => file.spec.clone(),
            Some((directory, _)) => ResourceSpec {
                uri: format!("{prefix}{directory}"),
                about: About {
                    name: file_uri::decoded(directory),
                    mime_type: Some(skills::DIRECTORY_TYPE.to_owned()),
                    ..About::default()
                },
                size: None,
            },
        });
        let children = BTreeMap::from_iter(children.map(|child| (child.uri.clone(), child)));
        if children.is_empty() {
            return Err(CallError::invalid_params(format!(
                "{uri} is not a directory of a skill"
            )));
        }
        Ok(children)
    }
}
