//! Finds the backend that answers for a resource's URI.

use std::{
    collections::BTreeMap,
    iter,
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
};

use zmcp_protocol::{CallError, ResourceSpec, TemplateSpec, UriTemplate};

use crate::{Backend, Caller, Catalog, Profile, Values};

pub struct Template {
    pub listed: TemplateSpec,
    pub(super) pattern: UriTemplate,
}

/// A backend that may have a resource, and how to ask it.
pub(crate) struct Provider<'a> {
    pub backend: &'a dyn Backend,
    /// The URI or the template, as the backend offered it.
    pub matched: &'a str,
    pub mime_type: Option<&'a str>,
    pub variables: Values,
}

impl Catalog {
    /// Returns the first `count` resources after the URI `after` that a caller may see.
    pub async fn list_resources(
        &self,
        caller: &Caller,
        after: Option<&str>,
        count: usize,
    ) -> BTreeMap<String, ResourceSpec> {
        let offered = self
            .resources
            .range::<str, _>((after.map_or(Unbounded, Excluded), Unbounded));
        let mut specs: Vec<ResourceSpec> = offered
            .filter(|(_, resource)| caller.has_scopes(&resource.profile().scopes))
            .map(|(_, resource)| resource.spec.clone())
            .take(count)
            .collect();
        for (_, backend) in &self.schemes {
            if caller.has_scopes(&backend.profile().scopes) {
                specs.extend(backend.list_resources(after, count).await);
            }
        }
        let merged: BTreeMap<_, _> = specs
            .into_iter()
            .map(|spec| (spec.uri.clone(), spec))
            .collect();
        merged.into_iter().take(count).collect()
    }

    /// Returns the backend that offers this URI, directly or through a template.
    pub fn offerer_of(&self, uri: &str) -> Option<&Profile> {
        Some(self.offered(uri)?.backend.profile())
    }

    /// Returns the backends to ask, in order. A backend that claims the scheme comes first, so that
    /// no plugin can pass off its own resource as one of the user's files. For the same reason, one
    /// that has only linked to the URI comes last.
    pub(crate) fn providers_of<'a>(
        &'a self,
        uri: &'a str,
        caller: &'a Caller,
    ) -> impl Iterator<Item = Result<Provider<'a>, CallError>> {
        let as_it_is = move |backend: &'a Arc<dyn Backend>| {
            Ok(Provider {
                backend: &**backend,
                matched: uri,
                mime_type: None,
                variables: Values::new(),
            })
        };
        let owners = self.owners_of_scheme(uri).map(as_it_is);
        let linkers = (self.offers.iter().map(|offer| &offer.backend)).filter(move |backend| {
            backend.has_linked(uri, caller) && self.views.owner_of(uri).is_none()
        });
        let offered = iter::once_with(move || self.offered(uri))
            .flatten()
            .map(move |provider| {
                // Another server judges its own URIs, and some list them with spaces.
                if !provider.backend.profile().is_mcp_server
                    && uri.contains(|c: char| c.is_control() || " <>\"".contains(c))
                {
                    return Err(CallError::invalid_params(
                        "Invalid params: `uri` has a character that must be percent-encoded",
                    ));
                }
                Ok(provider)
            });
        owners.chain(offered).chain(linkers.map(as_it_is))
    }

    pub fn has_provider(&self, uri: &str) -> bool {
        self.owners_of_scheme(uri).next().is_some() || self.offered(uri).is_some()
    }

    pub(crate) fn owners_of_scheme<'a>(
        &'a self,
        uri: &'a str,
    ) -> impl Iterator<Item = &'a Arc<dyn Backend>> {
        let (scheme, _) = uri.split_once(':').unwrap_or_default();
        let owners = self
            .schemes
            .iter()
            .filter(move |(own, _)| own.eq_ignore_ascii_case(scheme));
        owners.map(|(_, backend)| backend)
    }

    pub(crate) fn offered(&self, uri: &str) -> Option<Provider<'_>> {
        if let Some(resource) = self.resources.get(uri) {
            return Some(Provider {
                backend: &*resource.backend,
                matched: &resource.spec.uri,
                mime_type: resource.spec.about.mime_type.as_deref(),
                variables: Values::new(),
            });
        }
        // A library is asked only for what it has listed.
        let view = self.views.owner_of(uri);
        if let Some((uri, backend)) = view.filter(|(_, backend)| backend.profile().is_mcp_server) {
            return Some(Provider {
                backend: &**backend,
                matched: uri,
                mime_type: None,
                variables: Values::new(),
            });
        } else if view.is_some() {
            return None;
        }
        let matching = (self.templates.values())
            .filter_map(|template| Some((template, template.spec.pattern.matches(uri)?)));
        let (template, variables) =
            matching.max_by_key(|(template, _)| template.spec.pattern.fixed_length)?;
        Some(Provider {
            backend: &*template.backend,
            matched: &template.spec.listed.uri_template,
            mime_type: template.spec.listed.about.mime_type.as_deref(),
            variables,
        })
    }
}
