//! Stands in for the upstreams in a build without the `upstreams` feature.

use std::sync::Arc;

use zmcp_common::{limits::Buffers, text::Printable};
use zmcp_config::Config;
use zmcp_pipeline::Backend;

pub struct UpstreamSet;

impl UpstreamSet {
    pub fn new(_buffers: Arc<Buffers>) -> Self {
        Self
    }

    /// The builder rejects a config with upstreams at startup, so they can appear here only after a
    /// live edit.
    pub fn update(&self, config: &Config) -> Vec<Arc<dyn Backend>> {
        for name in config.upstreams.keys() {
            tracing::warn!(
                "the upstream `{}` is off: this program was built without zmcp's `upstreams` feature",
                Printable(name)
            );
        }
        Vec::new()
    }

    pub async fn wait_for_first_tries(&self, _without_limit: bool) {}

    pub async fn changed(&self) {
        std::future::pending().await
    }

    pub async fn stop(&self) {}
}
