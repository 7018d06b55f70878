//! Checks for the calls that take several rounds, because a backend asks the client for input.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use zmcp_plugin_api::{
    Capabilities,
    wire::{Input, InputMethod, InputRequest},
};
use zmcp_protocol::{CallError, Params};

use crate::{questions::is_url_elicitation, seal::Sealer};

/// Reads the answers and the sealed state from a request of 2026-07-28 that continues an earlier one.
pub fn carried_input(
    params: &Params,
    sealer: &Sealer,
    binding: &Value,
) -> Result<Input, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Retry {
        input_responses: Option<Map<String, Value>>,
        request_state: Option<String>,
    }
    let Retry {
        input_responses,
        request_state,
    } = params.read()?;
    let state = request_state.map_or(Some(Value::Null), |token| sealer.open(binding, &token));
    Ok(Input {
        responses: input_responses.unwrap_or_default(),
        state: state.ok_or_else(|| {
            CallError::invalid_params(
                "Invalid `requestState`: it was changed, belongs to another request, or has expired; start again without it",
            )
        })?,
    })
}

/// Fails unless the client can answer all of these questions. The error names what it lacks.
pub fn require_capabilities(
    requests: &BTreeMap<String, InputRequest>,
    client: &Capabilities,
) -> Result<(), CallError> {
    let mut missing = Value::Null;
    for InputRequest { method, params } in requests.values() {
        let has_sampling_tools = || {
            client
                .get("sampling")
                .is_some_and(|sampling| sampling.get("tools").is_some())
        };
        let (is_there, path): (bool, &[&str]) = match method {
            InputMethod::Elicit if is_url_elicitation(params) => {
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
    if missing.is_null() {
        Ok(())
    } else {
        Err(CallError::missing_capabilities(missing))
    }
}
