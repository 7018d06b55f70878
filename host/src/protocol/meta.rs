//! What a request says about itself in `_meta`.

use std::sync::Arc;

use serde::Deserialize;
use zmcp_plugin_api::{Capabilities, LogLevel};

use super::RequestId;

#[derive(Debug, Default, Deserialize)]
#[serde(expecting = "an object")]
pub struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub revision: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Arc<Capabilities>>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<LogLevel>,
    /// It has the form of a request's id.
    #[serde(rename = "progressToken")]
    pub progress_token: Option<RequestId>,
}
