//! Passes a tool call on to an upstream, and reads its result.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json, value::to_raw_value};
use zmcp_client::Relayed;
use zmcp_common::text::Printable;
use zmcp_pipeline::{Backend, Offer, Operation, Request, Response};
use zmcp_plugin_api::wire::Input;
use zmcp_protocol::{CallError, Content, ErrorKind, Output, ToolResult, schema::check_exact};

use super::Upstream;

impl Upstream {
    /// The upstream learns nothing about the caller except the arguments, and which kinds of question
    /// their client can answer.
    pub(super) async fn relay(&self, mut request: Request<'_>) -> Result<Response, CallError> {
        let Operation::CallTool {
            name,
            arguments,
            offer,
        } = request.operation
        else {
            unreachable!("it offers only tools")
        };
        check_exact(arguments.get())
            .map_err(|reason| ErrorKind::InvalidArguments.refused(reason))?;
        request.hide(self.secret_cookies());
        // The reason goes only to the log, because it may name a host, a path or a program.
        let unavailable = || {
            ErrorKind::Unavailable.refused("The service behind this tool is unavailable, so the call did not run. Try again later.")
        };
        let link = self.connected().await.ok_or_else(unavailable)?;
        let client = link.read().await;
        let client = client.as_ref().ok_or_else(unavailable)?;
        let latest = self.offer();
        if !Arc::ptr_eq(offer, &latest) && input_schema(offer, name) != input_schema(&latest, name)
        {
            return Err(ErrorKind::Unavailable.refused(
                "This tool has just changed, so the call did not run. List the tools again.",
            ));
        }
        let mut params = json!({ "name": name, "arguments": arguments });
        if let Some(Input { responses, state }) = request.input.take() {
            params["inputResponses"] = responses.into();
            if !state.is_null() {
                params["requestState"] = state;
            }
        }
        let capabilities = ["elicitation", "sampling", "roots"]
            .into_iter()
            .filter_map(|key| Some((key, request.capabilities.get(key)?.clone())));
        let relayed = Relayed {
            params,
            capabilities: capabilities.collect(),
            observer: request.observer.take(),
        };
        let result = client.relay(relayed).await;
        // Also hide any cookies that came with the result.
        request.hide(self.secret_cookies());
        if result
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::BackendFailed)
        {
            tracing::warn!(
                "the upstream `{}` gave no answer to a call",
                Printable(&self.profile.name)
            );
            self.needed.notify_one();
        }
        read(result?)
    }
}

fn input_schema<'a>(offer: &'a Offer, name: &str) -> Option<&'a Value> {
    let tool = offer
        .tools
        .iter()
        .flatten()
        .find(|tool| tool.name == name)?;
    Some(&tool.input_schema)
}

fn read(mut result: Value) -> Result<Response, CallError> {
    let malformed = || {
        ErrorKind::InvalidResult
            .failed("The service behind this tool sent a result that zmcp cannot pass on.")
    };
    if result["resultType"] == "input_required" {
        let requests = Option::deserialize(&result["inputRequests"]).map_err(|_| malformed())?;
        return Ok(Response::NeedsInput {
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
    Ok(Response::Done(Output::Tool(ToolResult {
        content,
        structured_content,
        is_error: result["isError"] == true,
    })))
}
