//! A server's questions for its client, and which capabilities they take.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use zmcp_plugin_api::{
    Capabilities,
    wire::{InputMethod, InputRequest},
};

use crate::CallError;

/// The result with which a server of 2026-07-28 asks for input.
pub struct InputRequired {
    pub requests: BTreeMap<String, InputRequest>,
    /// What the server wants back with the answers.
    pub state: Option<String>,
}

impl InputRequired {
    /// Returns `None` for a result that is complete.
    pub fn read(result: &RawValue) -> serde_json::Result<Option<Self>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Written {
            result_type: Option<String>,
            input_requests: Option<BTreeMap<String, InputRequest>>,
            request_state: Option<String>,
        }
        let written: Written = serde_json::from_str(result.get())?;
        Ok(
            (written.result_type.as_deref() == Some("input_required")).then(|| Self {
                requests: written.input_requests.unwrap_or_default(),
                state: written.request_state,
            }),
        )
    }
}

/// Whether an elicitation asks the user to visit a URL, and not to fill in a form.
pub fn is_url_elicitation(params: &Map<String, Value>) -> bool {
    params.get("mode").is_some_and(|mode| mode == "url")
}

/// Fails unless the client can answer all of these questions. The error names what it lacks.
pub fn require_capabilities<'a>(
    requests: impl IntoIterator<Item = &'a InputRequest>,
    client: &Capabilities,
) -> Result<(), CallError> {
    let mut missing = Value::Null;
    for InputRequest { method, params } in requests {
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
