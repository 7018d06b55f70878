//! The last step of a call to a plugin.

use std::borrow::Cow;

use serde_json::value::RawValue;
use zmcp_plugin_api::wire::{Method, Request};

use super::{Call, Failure, Fault, Round, timed_out};
use crate::{
    plugins::{CallFailure, Plugin},
    protocol::{PluginReply, RpcError, ToolResult},
};

impl Call<'_> {
    /// Calls under the plugin's deadline. `read` takes the replies that this method can have, and
    /// gives `None` for the rest. Dropping the future cancels the call.
    pub(super) async fn make<T>(
        self,
        plugin: &Plugin,
        (method, name, arguments): (Method, &str, &RawValue),
        read: impl FnOnce(PluginReply) -> Option<T>,
    ) -> Result<Round<T>, Failure> {
        self.hide_secrets_of(plugin.name());
        let Self {
            limits,
            caller,
            capabilities,
            observer,
            input,
            ..
        } = self;
        let caller = caller.identity().map(|identity| Cow::Borrowed(&**identity));
        let request = Request {
            method,
            name: name.into(),
            arguments,
            capabilities: Cow::Borrowed(capabilities),
            input,
            caller,
        };
        let own_timeout = plugin.config().timeout;
        let deadline = own_timeout.unwrap_or(limits.call_timeout).0;
        let Ok(reply) = tokio::time::timeout(deadline, plugin.call(&request, observer)).await
        else {
            let symptom = if plugin.is_flooding() {
                " The plugin was flooding its output."
            } else {
                ""
            };
            return Err(timed_out(
                deadline,
                own_timeout.map(|_| format!("plugins.{}.timeout", plugin.name())),
                symptom,
            ));
        };
        let failed = |failure| match failure {
            CallFailure::TooLarge => {
                Fault::InvalidResult.because(RpcError::too_large(limits.message_size).message)
            }
            failure => {
                Fault::SourceFailed.because(format!("The plugin `{}` {failure}.", plugin.name()))
            }
        };
        match reply.map_err(failed)? {
            PluginReply::InputRequired { requests, state } => {
                Ok(Round::NeedsInput { requests, state })
            }
            PluginReply::InvalidArguments(message) => Err(Fault::InvalidArguments.because(message)),
            PluginReply::Panicked(message) => Err(Fault::SourceFailed.because(format!(
                "The plugin `{}` panicked: {message}",
                plugin.name()
            ))),
            // A tool's own message is a result, and is not cut short as an error's is.
            PluginReply::Failed(message) if !matches!(method, Method::CallTool) => {
                Err(Fault::ToolError.because(message))
            }
            reply => read(reply)
                .map(Round::Done)
                .ok_or_else(|| failed(CallFailure::Malformed)),
        }
    }
}

pub(super) fn result_of(reply: PluginReply) -> Option<ToolResult> {
    Some(match reply {
        PluginReply::Text(text) => ToolResult::json_text(text),
        PluginReply::Content(blocks) => ToolResult::blocks(blocks),
        PluginReply::Data(json) => data(json)?,
        PluginReply::Failed(message) => ToolResult::failure(message),
        _ => return None,
    })
}

/// Some clients show the model only the text and others only the structure, so each is complete.
fn data(mut json: Box<RawValue>) -> Option<ToolResult> {
    // A line break would end the message on stdio. In JSON it is only ever white space.
    if memchr::memchr2(b'\n', b'\r', json.get().as_bytes()).is_some() {
        json = RawValue::from_string(json.get().replace(['\n', '\r'], " ")).ok()?;
    }
    let text = ToolResult::text(json.get().to_owned());
    Some(ToolResult {
        structured_content: json.get().starts_with('{').then_some(json),
        ..text
    })
}
