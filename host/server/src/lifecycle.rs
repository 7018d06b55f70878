//! How a client and the server get started: `server/discover`, and the older `initialize` and
//! `logging/setLevel`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use zmcp_pipeline::{Call, Caller, Reply};
use zmcp_plugin_api::{Capabilities, LogLevel};
use zmcp_protocol::{
    CallError, Revision, apps, outgoing::ResultKind, skills, tasks, typed_words::KnownClient,
};

use crate::{exchange::Exchange, session::Handshake};

/// The size limit for a client's capabilities over HTTP, where they are kept for the whole session
/// and travel in its id header. Larger ones are reduced to their `essentials`.
const MAX_CAPABILITIES: usize = 1500;

pub fn discover(exchange: &Exchange) -> Result<Reply, CallError> {
    let mut result = introduction(&exchange.call);
    result["capabilities"]["extensions"][tasks::EXTENSION] = json!({});
    result["supportedVersions"] = json!(Revision::ALL);
    exchange.call.reply(&result, ResultKind::CacheableByAll)
}

pub fn initialize(exchange: &Exchange) -> Result<Reply, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        protocol_version: String,
        capabilities: Option<Arc<Capabilities>>,
        #[serde(default)]
        client_info: Value,
    }
    let params: Params = exchange.params.read()?;
    let wanted =
        Revision::parse(&params.protocol_version).filter(|revision| revision.has_handshake());
    let revision = wanted.unwrap_or(Revision::LATEST_WITH_HANDSHAKE);
    let mut capabilities = params.capabilities.unwrap_or_default();
    let is_local = matches!(exchange.call.caller, Caller::Local(_));
    if !is_local
        && serde_json::to_string(&capabilities).is_ok_and(|json| json.len() > MAX_CAPABILITIES)
    {
        capabilities = Arc::new(essentials(&capabilities));
    }
    let handshake = Handshake {
        revision,
        capabilities,
        client: KnownClient::named(params.client_info["name"].as_str()),
        client_name: exchange.params.client_name().map(Arc::from),
    };
    tracing::debug!("{} speaks {}", exchange.call.client_name, json!(revision));
    exchange
        .session
        .agree_on(handshake, &exchange.server.listeners);

    let config = &exchange.call.catalog.config;
    let mut result = introduction(&exchange.call);
    result["protocolVersion"] = json!(revision);
    result["serverInfo"] = json!({ "name": config.server.name, "version": config.server.version });
    exchange.call.reply(&result, ResultKind::Complete)
}

pub fn set_log_level(exchange: &Exchange) -> Result<Reply, CallError> {
    #[derive(Deserialize)]
    struct Params {
        level: LogLevel,
    }
    *exchange.session.log_level.lock() = exchange.params.read::<Params>()?.level;
    exchange.acknowledge()
}

fn introduction(call: &Call) -> Value {
    let mut result = json!({ "capabilities": {
        "tools": { "listChanged": true },
        "prompts": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "completions": {},
        "logging": {},
        "extensions": { skills::EXTENSION: { "directoryRead": true }, apps::EXTENSION: apps::settings() },
    } });
    if let Some(instructions) = call.catalog.instructions(&call.caller) {
        result["instructions"] = json!(instructions);
    }
    result
}

/// Keeps only the capabilities that decide which questions a client can be asked, and what it is listed.
fn essentials(all: &Capabilities) -> Capabilities {
    let flags = |capability: &Value| -> Value {
        let set = ["form", "url", "tools", "context"]
            .into_iter()
            .filter(|flag| capability.get(flag).is_some());
        set.map(|flag| (flag, json!({}))).collect()
    };
    let kept = ["elicitation", "sampling", "roots"]
        .into_iter()
        .filter_map(|name| Some((name, flags(all.get(name)?))));
    let extensions = [apps::EXTENSION, skills::EXTENSION]
        .into_iter()
        .filter(|name| all.has_extension(name));
    let extensions = (
        "extensions",
        extensions.map(|name| (name, json!({}))).collect(),
    );
    serde_json::from_value(kept.chain([extensions]).collect()).unwrap_or_default()
}
