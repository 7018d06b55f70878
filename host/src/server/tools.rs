//! `tools/list` and `tools/call`.

use futures_util::FutureExt;
use serde_json::value::RawValue;

use super::{
    Server,
    exchange::{CacheScope, Exchange, Outcome},
    older,
    paging::Page,
    rounds,
};
use crate::{
    catalog::Tool,
    dispatch::{self, Fault, Finished, Trail},
    protocol::{Caller, Code, Incoming, Message, RpcError, ToolResult},
};

pub fn list(exchange: &Exchange) -> Outcome {
    let page = Page::requested(exchange, "tools")?;
    let tools = page
        .rest_of(&exchange.catalog.tools)
        .filter(|(_, tool)| exchange.caller.has_all(&tool.scopes));
    let specs =
        tools.map(|(name, tool)| (name, older::tool_spec(&tool.spec, exchange.client.revision)));
    exchange.cacheable(&page.fill(specs), CacheScope::Public)
}

pub async fn call(exchange: &Exchange) -> Outcome {
    let dispatcher = &exchange.server.dispatcher;
    let mut trail = Trail::new(&dispatcher.audit, &exchange.caller);
    let (tool, arguments) = authorize(exchange, &mut trail)?;
    let round = |call| dispatcher.call_tool(tool, arguments, &trail, call).map(Ok);
    let mut ended = None;
    let finish = |Finished { mut result, fault }| {
        older::tool_result(&mut result, exchange.client.revision);
        let reply = exchange.complete(&result);
        ended = Some(if reply.is_ok() {
            fault
        } else {
            Some(Fault::InvalidResult)
        });
        reply
    };
    let outcome = rounds::run(exchange, &(&tool.spec.name, arguments), round, finish).await;
    match (ended, &outcome) {
        (Some(fault), _) => trail.end(fault),
        (None, Ok(_)) => trail.end_with_questions(),
        (None, Err(error)) if error.code == Code::InvalidParams => {
            trail.end(Some(Fault::InvalidRequest))
        }
        (None, Err(_)) => trail.end(Some(Fault::InputFailed)),
    }
    match outcome {
        // As a result, the model sees it and can try something else.
        Err(error) if error.code == Code::Internal => {
            exchange.complete(&ToolResult::failure(error.message))
        }
        outcome => outcome,
    }
}

fn authorize<'a>(
    exchange: &'a Exchange,
    trail: &mut Trail<'a>,
) -> Result<(&'a Tool, &'a RawValue), RpcError> {
    let name = exchange.params.name.as_deref();
    (trail.name, trail.tool) = (
        name.unwrap_or_default(),
        name.and_then(|name| exchange.catalog.tools.get(name))
            .map(AsRef::as_ref),
    );
    let named =
        || name.ok_or_else(|| RpcError::invalid_params("Invalid params: `name` must be a string"));
    exchange
        .check_caller()
        .and_then(|()| named())
        .inspect_err(|error| trail.end(Some(Fault::of_refusal(error))))?;
    let arguments = exchange
        .params
        .arguments
        .as_deref()
        .unwrap_or_else(|| serde_json::from_str("{}").expect("valid JSON"));
    let Some(tool) = trail.tool else {
        trail.end(Some(Fault::UnknownTool));
        return Err(RpcError::invalid_params(format!(
            "Unknown tool: {}",
            trail.name
        )));
    };
    let checked = dispatch::require_scopes(&exchange.caller, &tool.scopes).and_then(|()| {
        let not_an_object =
            || RpcError::invalid_params("Invalid params: `arguments` must be an object");
        arguments
            .get()
            .starts_with('{')
            .then_some((tool, arguments))
            .ok_or_else(not_an_object)
    });
    checked.inspect_err(|error| trail.end(Some(Fault::of_refusal(error))))
}

impl Server {
    /// Audits the tool calls among messages that a transport turns away.
    pub fn note_refusal(&self, caller: &Caller, incoming: &Incoming, error: &RpcError) {
        let catalog = self.catalog();
        for message in incoming.messages() {
            if let Message::Request(request) = message
                && request.method == "tools/call"
            {
                let mut trail = Trail::new(&self.dispatcher.audit, caller);
                trail.name = request.params.name.as_deref().unwrap_or_default();
                trail.tool = catalog.tools.get(trail.name).map(AsRef::as_ref);
                trail.end(Some(Fault::of_refusal(error)));
            }
        }
    }
}
