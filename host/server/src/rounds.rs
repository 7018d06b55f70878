//! Continues a call that takes several rounds, because a backend has asked the client for input.

use serde::Deserialize;
use serde_json::{Map, Value};
use zmcp_plugin_api::wire::Input;
use zmcp_protocol::{CallError, Params};

use crate::seal::Sealer;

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
