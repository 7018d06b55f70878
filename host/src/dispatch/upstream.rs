//! The last step of a call to an upstream.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use zmcp_plugin_api::wire::Input;

use super::{Call, Failure, Fault, Round, timed_out};
use crate::{
    client::Relayed,
    protocol::{Content, ToolResult},
    schema::check_exact,
    upstream::{Upstream, UpstreamFailure},
};

impl Call<'_> {
    /// Nothing of the caller goes with it but the arguments, and which questions they can answer.
    pub(super) async fn relay(
        self,
        upstream: &Upstream,
        (name, schema): (&str, &Value),
        arguments: &RawValue,
    ) -> Result<Round<ToolResult>, Failure> {
        check_exact(arguments.get()).map_err(|reason| Fault::InvalidArguments.because(reason))?;
        self.hide_secrets_of(&upstream.name);
        let hide_cookies = || {
            self.redactor
                .add(&Arc::new(upstream.secret_cookies().into_iter().collect()))
        };
        hide_cookies();
        let mut params = json!({ "name": name, "arguments": arguments });
        if let Some(Input { responses, state }) = self.input {
            params["inputResponses"] = responses.into();
            if !state.is_null() {
                params["requestState"] = state;
            }
        }
        let capabilities = ["elicitation", "sampling", "roots"]
            .into_iter()
            .filter_map(|key| Some((key, self.capabilities.get(key)?.clone())));
        let relayed = Relayed {
            params,
            capabilities: capabilities.collect(),
            observer: self.observer,
        };
        let own_timeout = upstream.config.timeout;
        let deadline = own_timeout.unwrap_or(self.limits.call_timeout).0;
        let Ok(answer) = tokio::time::timeout(deadline, upstream.call(schema, relayed)).await
        else {
            return Err(timed_out(
                deadline,
                own_timeout.map(|_| format!("upstreams.{}.timeout", upstream.name)),
                "",
            ));
        };
        // Again, for any that came with the answer.
        hide_cookies();
        // The reason is in the log. It may name a host, a path or a program.
        Err(match answer {
            Ok(result) => return read(result),
            Err(UpstreamFailure::Lacks(capabilities)) => return Ok(Round::Lacks(capabilities)),
            Err(UpstreamFailure::Unavailable) => Fault::Unavailable.because("The service behind this tool is unavailable, so the call did not run. Try again later."),
            Err(UpstreamFailure::Changed) => Fault::Unavailable.because("This tool has just changed, so the call did not run. List the tools again."),
            Err(UpstreamFailure::Lost) => Fault::SourceFailed.because("The service behind this tool is unavailable or did not answer. The call may have run."),
            Err(UpstreamFailure::Refused(message)) => Fault::ToolError.because(message),
        })
    }
}

fn read(mut result: Value) -> Result<Round<ToolResult>, Failure> {
    let malformed = || {
        Fault::InvalidResult
            .because("The service behind this tool sent a result that zmcp cannot pass on.")
    };
    if result["resultType"] == "input_required" {
        let requests = Option::deserialize(&result["inputRequests"]).map_err(|_| malformed())?;
        return Ok(Round::NeedsInput {
            requests: requests.unwrap_or_default(),
            state: result["requestState"].take(),
        });
    }
    let Some(Value::Array(blocks)) = result.get_mut("content").map(Value::take) else {
        return Err(malformed());
    };
    let structured_content = result
        .get("structuredContent")
        .and_then(|json| to_raw_value(json).ok());
    // Some clients show the model only the text.
    let text = structured_content
        .as_ref()
        .filter(|_| blocks.is_empty())
        .map(|json| json!({ "type": "text", "text": json.get() }));
    let content = blocks
        .into_iter()
        .chain(text)
        .map(Content::Foreign)
        .collect();
    Ok(Round::Done(ToolResult {
        content,
        structured_content,
        is_error: result["isError"] == true,
    }))
}
