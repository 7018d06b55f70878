//! Keeps the upstreams in step with the config.

use std::sync::Arc;

use zmcp_backends::{plugins::Plugin, process::Workers};
use zmcp_config::Config;

use crate::app::live::ProblemLog;

pub struct Upstreams {
    #[cfg(feature = "upstreams")]
    set: zmcp_backends::mcp_server::UpstreamSet,
    pub current: Vec<Arc<dyn Plugin>>,
    pub log: ProblemLog,
}

impl Upstreams {
    #[cfg_attr(not(feature = "upstreams"), expect(unused_variables))]
    pub fn new(workers: &Workers, log: ProblemLog) -> Self {
        Self {
            #[cfg(feature = "upstreams")]
            set: zmcp_backends::mcp_server::UpstreamSet::new(workers),
            current: Vec::new(),
            log,
        }
    }

    /// Blocks.
    pub fn update(&mut self, config: &Config) -> Vec<Arc<dyn Plugin>> {
        #[cfg(feature = "upstreams")]
        let scan = self.set.update(config);
        // The builder rejects a config with upstreams at startup, so these come from a live edit.
        #[cfg(not(feature = "upstreams"))]
        let scan = zmcp_common::problem::Scan {
            entries: Vec::new(),
            problems: Vec::from_iter(config.upstreams.keys().map(|name| {
                let reason = "this program was built without zmcp's `upstreams` feature";
                zmcp_common::problem::Problem::new(
                    &config.file,
                    format!("the upstream `{name}` is off: {reason}"),
                )
            })),
        };
        self.log.update(&scan.problems);
        self.current = scan.entries;
        self.current.clone()
    }
}
