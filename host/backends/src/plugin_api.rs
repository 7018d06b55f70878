//! Translates between the pipeline's types and the JSON of the plugin API, which libraries and linked
//! tools both speak.

use std::borrow::Cow;

use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use zmcp_pipeline::{Offer, Operation, Request, Response};
use zmcp_plugin_api::wire::{self, Body, Method, Spec};
use zmcp_protocol::{CallError, ErrorKind, JsonText, Output, ToolResult, ToolSpec};

/// A plugin's reply, with its text left as JSON.
pub type Reply = wire::Reply<JsonText>;

/// `adjust` may change each tool.
pub fn offer(spec: &Spec, adjust: impl Fn(&mut ToolSpec)) -> Offer {
    let tool = |json: &Value| {
        let mut tool = Offer::parse(json)?;
        adjust(&mut tool);
        Ok(tool)
    };
    Offer {
        tools: spec.tools.iter().map(tool).collect(),
        prompts: spec.prompts.iter().map(Offer::parse).collect(),
        resources: spec.resources.iter().map(Offer::parse).collect(),
        templates: spec.resource_templates.iter().map(Offer::parse).collect(),
        ..Offer::default()
    }
}

/// The method, the name and the arguments with which a plugin is called.
pub fn subject(operation: Operation<'_>) -> (Method, &str, Cow<'_, RawValue>) {
    let (method, name, arguments) = match operation {
        Operation::CallTool {
            name, arguments, ..
        } => return (Method::CallTool, name, Cow::Borrowed(arguments)),
        Operation::GetPrompt { name, arguments } => {
            (Method::GetPrompt, name, to_raw_value(arguments))
        }
        Operation::ReadResource {
            matched, variables, ..
        } => (Method::ReadResource, matched, to_raw_value(variables)),
        Operation::CompletePrompt { name, request } => {
            (Method::CompletePrompt, name, to_raw_value(request))
        }
        Operation::CompleteResource { template, request } => {
            (Method::CompleteResource, template, to_raw_value(request))
        }
    };
    (
        method,
        name,
        Cow::Owned(arguments.expect("arguments are plain JSON")),
    )
}

pub fn encode(request: &Request<'_>) -> String {
    let (method, name, arguments) = subject(request.operation);
    let request = wire::Request {
        method,
        name: name.into(),
        arguments: &arguments,
        capabilities: Cow::Borrowed(request.capabilities),
        input: request.input.clone(),
        caller: request.caller.map(Cow::Borrowed),
    };
    serde_json::to_string(&request).expect("a request is plain JSON")
}

/// As in a worker's errors, the message is a phrase to follow the plugin's name.
pub fn malformed() -> CallError {
    ErrorKind::BackendFailed.failed("sent a malformed reply")
}

/// Turns an error phrase such as "crashed" into a sentence: "The plugin `hello` crashed."
pub fn about_plugin(plugin: &str, error: CallError) -> CallError {
    error.reworded(|ending| format!("The plugin `{plugin}` {ending}."))
}

/// Returns what a tool's reply says, for quoting it in a failure.
pub fn text_of(reply: &Reply) -> String {
    match reply {
        Reply::Text(text) => text.decode().unwrap_or_default(),
        Reply::Data(json) => json.get().to_owned(),
        Reply::Failed(message) | Reply::Panicked(message) => message.clone(),
        _ => String::new(),
    }
}

/// Converts a plugin's reply. A reply of the wrong kind for the operation counts as malformed.
pub fn response(
    plugin: &str,
    operation: Operation<'_>,
    reply: Reply,
) -> Result<Response, CallError> {
    let output = match (operation, reply) {
        (_, Reply::InputRequired { requests, state }) => {
            return Ok(Response::NeedsInput { requests, state });
        }
        (_, Reply::InvalidArguments(message)) => {
            return Err(ErrorKind::InvalidArguments.refused(message));
        }
        (_, Reply::Panicked(message)) => {
            return Err(ErrorKind::BackendFailed
                .failed(format!("The plugin `{plugin}` panicked: {message}")));
        }
        (Operation::CallTool { .. }, reply) => tool_result(reply).map(Output::Tool),
        (_, Reply::Failed(message)) => return Err(ErrorKind::ToolError.failed(message)),
        (Operation::GetPrompt { .. }, Reply::Messages(messages)) => Some(Output::Prompt {
            description: None,
            messages,
        }),
        (Operation::ReadResource { uri, .. }, Reply::NotFound) => {
            return Err(CallError::resource_not_found(uri));
        }
        (Operation::ReadResource { uri, mime_type, .. }, reply) => resource_body(reply)
            .map(|(usual_type, body)| Output::resource(uri, mime_type.unwrap_or(usual_type), body)),
        (
            Operation::CompletePrompt { .. } | Operation::CompleteResource { .. },
            Reply::Suggestions(values),
        ) => Some(Output::suggestions(&values)),
        _ => None,
    };
    output
        .map(Response::Done)
        .ok_or_else(|| about_plugin(plugin, malformed()))
}

fn tool_result(reply: Reply) -> Option<ToolResult> {
    Some(match reply {
        Reply::Text(text) => ToolResult::json_text(text),
        Reply::Content(blocks) => ToolResult::blocks(blocks),
        // Return a tool's own failure as a result, because an error's message would be truncated.
        Reply::Failed(message) => ToolResult::failure(message),
        Reply::Data(mut json) => {
            // A line break would end the message on stdio. In JSON it is only ever white space.
            if memchr::memchr2(b'\n', b'\r', json.get().as_bytes()).is_some() {
                json = RawValue::from_string(json.get().replace(['\n', '\r'], " ")).ok()?;
            }
            // Some clients show the model only the text and others only the structure, so send both.
            let text = ToolResult::text(json.get().to_owned());
            ToolResult {
                structured_content: json.get().starts_with('{').then_some(json),
                ..text
            }
        }
        _ => return None,
    })
}

/// Also returns the MIME type to use if the resource declares none.
fn resource_body(reply: Reply) -> Option<(&'static str, Body)> {
    Some(match reply {
        Reply::Text(text) => ("text/plain", Body::Text(text.decode()?)),
        Reply::Data(json) => ("application/json", Body::Text(json.get().to_owned())),
        Reply::Blob(base64) => ("application/octet-stream", Body::Blob(base64)),
        _ => return None,
    })
}
