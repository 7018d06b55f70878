//! The upstreams that are in use, kept in sync with the config.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use zmcp_common::problem::{Problem, Scan};
use zmcp_config::Config;

use super::{Definition, McpServer};
use crate::{
    packages::{Environment, Installer, Package},
    plugins::Plugin,
    process::Workers,
};

pub struct UpstreamSet {
    all: BTreeMap<String, Arc<McpServer>>,
    workers: Workers,
}

impl UpstreamSet {
    pub fn new(workers: &Workers) -> Self {
        Self {
            all: BTreeMap::new(),
            workers: workers.clone(),
        }
    }

    /// Applies a config, keeping each upstream that it does not change. A disabled upstream is still
    /// returned, with an empty offer, so that no plugin can take its name. Blocks.
    pub fn update(&mut self, config: &Config) -> Scan<Arc<dyn Plugin>> {
        let (mut earlier, mut scan) = (std::mem::take(&mut self.all), Scan::default());
        for (name, table) in &config.upstreams {
            let problem =
                |message| Problem::new(&config.file, format!("the upstream `{name}`: {message}"));
            let definition =
                Definition::of_upstream(name, table, config).unwrap_or_else(|reason| {
                    scan.problems.push(problem(reason));
                    let mut off = table.clone();
                    off.enabled = false;
                    Definition::of_upstream(name, &off, config)
                        .expect("a disabled table is not checked")
                });
            let server = match earlier.get(name) {
                Some(running) if running.definition == definition => earlier.remove(name),
                _ => None,
            };
            let server = server.unwrap_or_else(|| McpServer::new(definition, None, &self.workers));
            scan.problems
                .extend(server.remarks().into_iter().map(problem));
            scan.entries.push(server.clone() as Arc<dyn Plugin>);
            self.all.insert(name.clone(), server);
        }
        earlier.values().for_each(|server| server.retire());
        self.all.values().for_each(|server| server.activate());
        scan
    }
}

/// Returns an upstream as it would be if it were enabled, and starts nothing. Returns `None` if its table
/// has a mistake. Blocks.
pub fn as_if_enabled(name: &str, config: &Config, workers: &Workers) -> Option<Arc<dyn Plugin>> {
    let mut table = config.upstreams.get(name)?.clone();
    table.enabled = true;
    let definition = Definition::of_upstream(name, &table, config).ok()?;
    Some(McpServer::new(definition, None, workers))
}

/// Returns an upstream's data folder, and the folder of its installed packages.
pub fn stored_folders(name: &str, config: &Config) -> [PathBuf; 2] {
    // Any text can be a table's name, so it must not be able to name another folder.
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let folder = match name {
        "" => "%".to_owned(),
        name => utf8_percent_encode(name, ESCAPED).to_string(),
    };
    let places = &config.places;
    // No plugin's name starts with a dot.
    [
        places.data.join(".upstreams"),
        places.environments.join("upstreams"),
    ]
    .map(|all| all.join(&folder))
}

/// Installs a package for the upstream `name`, and returns it with the version that it got.
pub async fn pin(
    name: &str,
    package: &Package,
    allow_scripts: bool,
    config: &Config,
) -> Result<Package> {
    let [_, environments] = stored_folders(name, config);
    let env = config.upstreams.get(name).map(|table| table.env.clone());
    let installer = Installer::new(allow_scripts, &env.unwrap_or_default());
    Environment::pin(&environments, package, &installer).await
}
