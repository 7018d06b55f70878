//! Takes a call through its rounds, where a plugin asks the client for input. In 2026-07-28 each
//! round is a request of the client's. For older clients the server asks, and waits.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use zmcp_plugin_api::{
    Capabilities,
    wire::{Input, InputMethod, InputRequest},
};

use super::{
    exchange::{Exchange, Outcome},
    older, questions, reports,
};
use crate::{
    dispatch::{Call, Round},
    protocol::RpcError,
};

/// Ends a plugin that asks an older client without end. A newer client decides that for itself.
const MAX_ROUNDS: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Retry {
    input_responses: Option<Map<String, Value>>,
    request_state: Option<String>,
}

/// `subject` is what the request is about: a name or URI, and its arguments.
pub async fn run<'a, T, F: Future<Output = Result<Round<T>, RpcError>>>(
    exchange: &'a Exchange,
    subject: &impl Serialize,
    round: impl Fn(Call<'a>) -> F,
    finish: impl FnOnce(T) -> Outcome,
) -> Outcome {
    let is_stateless = !exchange.client.revision.has_handshake();
    let mut input = if is_stateless && exchange.params.is_retry {
        Some(carried_input(exchange, subject)?)
    } else {
        None
    };
    let observer = reports::observer(exchange);
    for _ in 0..MAX_ROUNDS {
        let call = Call {
            observer: observer.clone(),
            input: input.take(),
            ..exchange.call()
        };
        let (requests, state) = match round(call).await? {
            Round::Done(value) => return finish(value),
            Round::Lacks(missing) => {
                return Err(older::missing_capabilities(
                    missing,
                    exchange.client.revision,
                ));
            }
            Round::NeedsInput { requests, state } => (requests, state),
        };
        if let Some(missing) = missing_capabilities(&requests, &exchange.client.capabilities) {
            return Err(older::missing_capabilities(
                missing,
                exchange.client.revision,
            ));
        }
        if is_stateless {
            let server = &exchange.server;
            let state = server.signer.sign(
                &binding(exchange, subject),
                &state,
                exchange.catalog.config.limits.input_timeout.0,
            );
            return exchange
                .input_required(&json!({ "inputRequests": requests, "requestState": state }));
        }
        let responses =
            Box::pin(exchange.wait_for_client(questions::ask_all(exchange, requests))).await?;
        input = Some(Input { responses, state });
    }
    Err(RpcError::internal(format!(
        "The server asked for input {MAX_ROUNDS} times without finishing."
    )))
}

impl Exchange {
    /// A first round, which nobody observes.
    pub fn call(&self) -> Call<'_> {
        Call {
            limits: &self.catalog.config.limits,
            caller: &self.caller,
            capabilities: &self.client.capabilities,
            observer: None,
            input: None,
            secrets: &self.catalog.secrets,
            redactor: &self.redactor,
        }
    }
}

fn carried_input(exchange: &Exchange, subject: &impl Serialize) -> Result<Input, RpcError> {
    let Retry {
        input_responses,
        request_state,
    } = exchange.params.read()?;
    let state = match request_state {
        None => Value::Null,
        Some(token) => exchange.server.signer.verify(&binding(exchange, subject), &token).ok_or_else(|| {
            RpcError::invalid_params(
                "Invalid `requestState`: it was changed, belongs to another request, or has expired; start again without it",
            )
        })?,
    };
    Ok(Input {
        responses: input_responses.unwrap_or_default(),
        state,
    })
}

fn binding(exchange: &Exchange, subject: &impl Serialize) -> Value {
    // Arguments that do not parse never reach a plugin, so no state is ever signed for them.
    let subject = serde_json::to_value(subject).unwrap_or_default();
    let mut binding = json!([
        "requestState",
        exchange.caller.owner(),
        exchange.method,
        subject
    ]);
    // A client may write the arguments in another order when it retries.
    binding.sort_all_objects();
    binding
}

/// In the shape of a client's capabilities.
fn missing_capabilities(
    requests: &BTreeMap<String, InputRequest>,
    client: &Capabilities,
) -> Option<Value> {
    let mut missing = Value::Null;
    for InputRequest { method, params } in requests.values() {
        let has_sampling_tools = || {
            client
                .get("sampling")
                .is_some_and(|sampling| sampling.get("tools").is_some())
        };
        let (is_there, path): (bool, &[&str]) = match method {
            InputMethod::Elicit if older::is_visit(params) => {
                (client.has_visits(), &["elicitation", "url"])
            }
            InputMethod::Elicit => (client.has_forms(), &["elicitation", "form"]),
            InputMethod::Sample
                if params.contains_key("tools") || params.contains_key("toolChoice") =>
            {
                (has_sampling_tools(), &["sampling", "tools"])
            }
            InputMethod::Sample => (client.has_sampling(), &["sampling"]),
            InputMethod::ListRoots => (client.has_roots(), &["roots"]),
        };
        if !is_there {
            let capability = path
                .iter()
                .fold(&mut missing, |within, key| &mut within[key]);
            if capability.is_null() {
                *capability = json!({});
            }
        }
    }
    (!missing.is_null()).then_some(missing)
}
