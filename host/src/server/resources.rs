//! `resources/list`, `resources/templates/list` and `resources/read`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use zmcp_plugin_api::wire::ResourceContents;

use super::{
    exchange::{CacheScope, Exchange, Outcome},
    older,
    paging::{PAGE_LENGTH, Page},
    rounds,
};
use crate::{dispatch, protocol::RpcError, resources::ReadError};

#[derive(Serialize)]
struct ReadResult {
    contents: [ResourceContents; 1],
}

pub async fn list(exchange: &Exchange) -> Outcome {
    let page = Page::requested(exchange, "resources")?;
    let index = exchange.catalog.files.clone().await;
    // One more than a page from each source shows whether there is a next page.
    let provided = page
        .rest_of(&exchange.catalog.resources)
        .filter(|(_, resource)| exchange.may_use(&resource.plugin))
        .map(|(uri, resource)| (uri, resource.spec.clone()));
    let files = page
        .rest_of(&index.files)
        .map(|(uri, file)| (uri, file.spec(uri)));
    let merged: BTreeMap<_, _> = provided
        .take(PAGE_LENGTH + 1)
        .chain(files.take(PAGE_LENGTH + 1))
        .collect();
    exchange.cacheable(&page.fill(merged.into_iter()), CacheScope::Private)
}

pub fn list_templates(exchange: &Exchange) -> Outcome {
    let page = Page::requested(exchange, "resourceTemplates")?;
    let specs = page
        .rest_of(&exchange.catalog.templates)
        .filter(|(_, template)| exchange.may_use(&template.plugin))
        .map(|(key, template)| (key, &template.spec));
    exchange.cacheable(&page.fill(specs), CacheScope::Public)
}

/// A file comes before a plugin, so that no plugin can stand in for one.
pub async fn read(exchange: &Exchange) -> Outcome {
    #[derive(Deserialize)]
    struct Params {
        uri: String,
    }
    let Params { uri } = exchange.params.read()?;
    let finish = |contents: Option<ResourceContents>| {
        let contents =
            contents.ok_or_else(|| older::resource_not_found(&uri, exchange.client.revision))?;
        exchange.cacheable(
            &ReadResult {
                contents: [contents],
            },
            CacheScope::Private,
        )
    };
    match (
        read_file(exchange, &uri).await?,
        exchange.catalog.provider_of(&uri),
    ) {
        (None, Some(_)) if uri.contains(|c: char| c.is_control() || " <>\"".contains(c)) => {
            Err(RpcError::invalid_params(
                "Invalid params: `uri` has a character that must be percent-encoded",
            ))
        }
        (None, Some(provider)) => {
            rounds::run(
                exchange,
                &uri,
                |call| dispatch::read_resource(&provider, &uri, call),
                finish,
            )
            .await
        }
        (contents, _) => finish(contents),
    }
}

async fn read_file(exchange: &Exchange, uri: &str) -> Result<Option<ResourceContents>, RpcError> {
    if !uri
        .get(..5)
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"))
    {
        return Ok(None);
    }
    let index = exchange.catalog.files.clone().await;
    let (wanted, limit) = (uri.to_owned(), exchange.catalog.config.limits.resource_size);
    match exchange
        .produce(move || index.read(&wanted, limit.bytes()))
        .await?
    {
        Ok(contents) => Ok(Some(contents)),
        Err(ReadError::NotFound) => Ok(None),
        Err(ReadError::TooLarge) => Err(RpcError::internal(format!(
            "{uri} {}.",
            limit.exceeded("resource_size")
        ))),
        Err(ReadError::Failed(error)) => {
            Err(RpcError::internal(format!("Cannot read {uri}: {error}")))
        }
    }
}
