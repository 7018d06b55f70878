//! `prompts/list` and `prompts/get`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use zmcp_plugin_api::wire::PromptMessage;

use super::{
    exchange::{CacheScope, Exchange, Outcome},
    older,
    paging::Page,
    rounds,
};
use crate::{
    catalog::Prompt,
    dispatch,
    prompts::{RenderError, Values},
    protocol::{PromptSpec, RpcError},
};

#[derive(Serialize)]
struct PromptResult<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    messages: Vec<PromptMessage>,
}

pub fn list(exchange: &Exchange) -> Outcome {
    let page = Page::requested(exchange, "prompts")?;
    let specs = page
        .rest_of(&exchange.catalog.prompts).filter(|(_, prompt)| !matches!(&***prompt, Prompt::Plugin(_, plugin) if !exchange.may_use(plugin)))
        .map(|(name, prompt)| (name, prompt.spec()));
    exchange.cacheable(&page.fill(specs), CacheScope::Public)
}

pub async fn get(exchange: &Exchange) -> Outcome {
    #[derive(Deserialize)]
    struct Params {
        name: String,
        arguments: Option<BTreeMap<String, Option<String>>>,
    }
    let Params { name, arguments } = exchange.params.read()?;
    let prompt = find(exchange, &name)?;
    let values = declared_values(prompt.spec(), arguments.unwrap_or_default())?;
    let finish = |mut messages: Vec<PromptMessage>| {
        messages
            .iter_mut()
            .for_each(|message| older::block(&mut message.content, exchange.client.revision));
        exchange.complete(&PromptResult {
            description: prompt.spec().description.as_deref(),
            messages,
        })
    };
    match prompt {
        Prompt::Plugin(_, plugin) => {
            let round = |call| dispatch::get_prompt(plugin, &name, &values, call);
            rounds::run(exchange, &(&name, &values), round, finish).await
        }
        Prompt::File(file) => {
            let (file, limit) = (file.clone(), exchange.server.limits.message_size);
            match exchange
                .produce(move || file.render(&values, limit.bytes()))
                .await?
            {
                Ok(message) => finish(vec![message]),
                Err(RenderError::TooLarge) => Err(RpcError::too_large(limit)),
                Err(RenderError::Template(problem)) => Err(RpcError::internal(problem.to_string())),
            }
        }
    }
}

pub fn find<'a>(exchange: &'a Exchange, name: &str) -> Result<&'a Prompt, RpcError> {
    let prompt = exchange.catalog.prompts.get(name).map(AsRef::as_ref);
    prompt.ok_or_else(|| RpcError::invalid_params(format!("Unknown prompt: {name}")))
}

/// Keeps the values of the arguments that the prompt declares.
fn declared_values(
    spec: &PromptSpec,
    mut given: BTreeMap<String, Option<String>>,
) -> Result<Values, RpcError> {
    let mut values = Values::new();
    for argument in &spec.arguments {
        match given.remove(&argument.name).flatten() {
            Some(value) => drop(values.insert(argument.name.clone(), value)),
            None if argument.required => {
                let message = format!(
                    "The prompt `{}` requires the argument `{}`",
                    spec.name, argument.name
                );
                return Err(RpcError::invalid_params(message));
            }
            None => {}
        }
    }
    Ok(values)
}
