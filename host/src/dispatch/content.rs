//! Calls for a plugin's prompts, resources and completions.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use zmcp_plugin_api::wire::{Body, CompletionRequest, Method, PromptMessage, ResourceContents};

use super::{Call, Round, require_scopes};
use crate::{
    catalog::Provider,
    plugins::Plugin,
    prompts::Values,
    protocol::{PluginReply, RpcError},
};

pub async fn get_prompt(
    plugin: &Plugin,
    name: &str,
    values: &Values,
    call: Call<'_>,
) -> Result<Round<Vec<PromptMessage>>, RpcError> {
    let read = |reply| {
        if let PluginReply::Messages(messages) = reply {
            Some(messages)
        } else {
            None
        }
    };
    call.authorize_and_make(plugin, (Method::GetPrompt, name, &json(values)), read)
        .await
}

/// Gives `None` where the plugin says that there is no such resource.
pub async fn read_resource(
    provider: &Provider<'_>,
    uri: &str,
    call: Call<'_>,
) -> Result<Round<Option<ResourceContents>>, RpcError> {
    let read = |reply: PluginReply| {
        let (usual_type, body) = match reply {
            PluginReply::Text(text) => ("text/plain", Body::Text(text.decode()?)),
            PluginReply::Data(json) => ("application/json", Body::Text(json.get().to_owned())),
            PluginReply::Blob(base64) => ("application/octet-stream", Body::Blob(base64)),
            PluginReply::NotFound => return Some(None),
            _ => return None,
        };
        let mime_type = provider
            .about
            .mime_type
            .as_deref()
            .unwrap_or(usual_type)
            .to_owned();
        Some(Some(ResourceContents {
            uri: uri.to_owned(),
            mime_type,
            body,
        }))
    };
    call.authorize_and_make(
        provider.plugin,
        (
            Method::ReadResource,
            provider.key,
            &json(&provider.variables),
        ),
        read,
    )
    .await
}

pub async fn complete(
    plugin: &Plugin,
    method: Method,
    key: &str,
    request: &CompletionRequest,
    call: Call<'_>,
) -> Result<Vec<String>, RpcError> {
    let read = |reply| {
        if let PluginReply::Suggestions(values) = reply {
            Some(values)
        } else {
            None
        }
    };
    match call
        .authorize_and_make(plugin, (method, key, &json(request)), read)
        .await?
    {
        Round::Done(values) => Ok(values),
        Round::NeedsInput { .. } | Round::Lacks(_) => {
            Err(RpcError::internal("A completion cannot ask for input."))
        }
    }
}

impl Call<'_> {
    async fn authorize_and_make<T>(
        self,
        plugin: &Plugin,
        request: (Method, &str, &RawValue),
        read: impl FnOnce(PluginReply) -> Option<T>,
    ) -> Result<Round<T>, RpcError> {
        require_scopes(self.caller, &plugin.config().scopes)?;
        Ok(self.make(plugin, request, read).await?)
    }
}

fn json(arguments: &impl Serialize) -> Box<RawValue> {
    to_raw_value(arguments).expect("arguments are plain JSON")
}
