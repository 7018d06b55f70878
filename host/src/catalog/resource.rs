//! The resources and resource templates of plugins.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use url::Url;

use super::{Catalog, Entry};
use crate::{
    plugins::Plugin,
    protocol::{About, ResourceSpec, TemplateSpec, UriTemplate},
};

pub struct Resource {
    pub spec: ResourceSpec,
    pub plugin: Plugin,
}

pub struct Template {
    pub spec: TemplateSpec,
    pattern: UriTemplate,
    pub plugin: Plugin,
}

/// Which plugin answers for a URI, and how to ask it.
pub struct Provider<'a> {
    pub plugin: &'a Plugin,
    /// The URI or the template, as the plugin gave it.
    pub key: &'a str,
    pub about: &'a About,
    pub variables: BTreeMap<String, String>,
}

impl Catalog {
    pub fn provider_of(&self, uri: &str) -> Option<Provider<'_>> {
        if let Some(Resource { spec, plugin }) = self.resources.get(uri).map(Arc::as_ref) {
            return Some(Provider {
                plugin,
                key: &spec.uri,
                about: &spec.about,
                variables: BTreeMap::new(),
            });
        }
        let matching = self
            .templates
            .values()
            .filter_map(|template| Some((template, template.pattern.matches(uri)?)));
        let (template, variables) =
            matching.max_by_key(|(template, _)| template.pattern.fixed_length)?;
        Some(Provider {
            plugin: &template.plugin,
            key: template.key(),
            about: &template.spec.about,
            variables,
        })
    }
}

impl Resource {
    pub(super) fn new(spec: ResourceSpec, plugin: Plugin) -> Result<Self, String> {
        Url::parse(&spec.uri)
            .map_err(|_| format!("`{}` is not a URI such as notes://all", spec.uri))?;
        Ok(Self { spec, plugin })
    }
}

impl Template {
    pub(super) fn new(spec: TemplateSpec, plugin: Plugin) -> Result<Self, String> {
        Ok(Self {
            pattern: UriTemplate::parse(&spec.uri_template)?,
            spec,
            plugin,
        })
    }
}

impl Entry for Resource {
    const KIND: &str = "resource";

    fn key(&self) -> &str {
        &self.spec.uri
    }

    fn file(&self) -> &Path {
        self.plugin.path()
    }

    fn looks_like(&self, other: &Self) -> bool {
        self.spec == other.spec
    }
}

impl Entry for Template {
    const KIND: &str = "resource template";

    fn key(&self) -> &str {
        &self.spec.uri_template
    }

    fn file(&self) -> &Path {
        self.plugin.path()
    }

    fn looks_like(&self, other: &Self) -> bool {
        self.spec == other.spec
    }
}
