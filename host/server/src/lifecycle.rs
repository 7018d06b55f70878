//! How a client and the server get started: `server/discover`, and the older `initialize` and
//! `logging/setLevel`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use zmcp_config::Config;
use zmcp_pipeline::Reply;
use zmcp_plugin_api::{Capabilities, LogLevel};
use zmcp_protocol::{CallError, Revision, outgoing::ResultKind};

use crate::{exchange::Exchange, session::Handshake};

pub fn discover(exchange: &Exchange) -> Result<Reply, CallError> {
    let mut result = introduction(&exchange.call.catalog.config);
    result["supportedVersions"] = json!(Revision::ALL);
    exchange.call.reply(&result, ResultKind::CacheableByAll)
}

pub fn initialize(exchange: &Exchange) -> Result<Reply, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        protocol_version: String,
        capabilities: Option<Arc<Capabilities>>,
    }
    let params: Params = exchange.params.read()?;
    let wanted =
        Revision::parse(&params.protocol_version).filter(|revision| revision.has_handshake());
    let revision = wanted.unwrap_or(Revision::LATEST_WITH_HANDSHAKE);
    let handshake = Handshake {
        revision,
        capabilities: params.capabilities.unwrap_or_default(),
    };
    exchange
        .session
        .agree_on(handshake, &exchange.server.listeners);

    let config = &exchange.call.catalog.config;
    let mut result = introduction(config);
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

fn introduction(config: &Config) -> Value {
    let mut result = json!({ "capabilities": {
        "tools": { "listChanged": true },
        "prompts": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "completions": {},
        "logging": {},
    } });
    if let Some(instructions) = &config.server.instructions {
        result["instructions"] = json!(instructions);
    }
    result
}
