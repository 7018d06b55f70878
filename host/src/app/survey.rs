//! Loads everything once, as a server would, and collects every problem.

use std::sync::Arc;

use zmcp_backends::plugins::Plugin;
use zmcp_common::problem::Problem;
use zmcp_config::Config;
use zmcp_pipeline::Catalog;
use zmcp_protocol::ToolSpec;
use zmcp_sandbox::Gap;

use super::sources::{Shared, Sources};

pub struct Survey {
    pub plugins: Vec<Arc<dyn Plugin>>,
    pub upstreams: Vec<Arc<dyn Plugin>>,
    pub catalog: Catalog,
    /// The URIs of the files, and of the resources that plugins offer.
    pub resources: Vec<String>,
    /// The sandbox restrictions that a worker reported as not enforced.
    pub gaps: Vec<Gap>,
    pub problems: Vec<Problem>,
}

impl Survey {
    pub fn upstream(&self, name: &str) -> Option<&dyn Plugin> {
        (self.upstreams.iter().map(Arc::as_ref)).find(|upstream| upstream.profile().name == name)
    }

    /// The tools that are served from a plugin or an upstream.
    pub fn tools_of<'a>(&'a self, plugin: &'a dyn Plugin) -> impl Iterator<Item = &'a ToolSpec> {
        let own = (plugin.profile().kind, &plugin.profile().name);
        let served = self.catalog.tools.values();
        served
            .filter(move |tool| (tool.profile().kind, &tool.profile().name) == own)
            .map(|tool| &tool.spec)
    }

    /// It starts every MCP server, and shows its progress on stderr. With `only`, a server of another
    /// name is started only if the cache has no recent listing for it.
    pub async fn of(config: Config, only: Option<&[String]>) -> Self {
        let (config, (mut shared, announcements)) =
            (Arc::new(config.clone()), Shared::new(&config, true));
        shared.workers.works_in_background = false;
        let workers = &shared.workers;
        // A survey must not write to the audit log, so pass one that discards everything.
        let mut sources = Sources::load(
            config.clone(),
            Vec::new(),
            &shared,
            announcements,
            &Arc::default(),
        )
        .await;
        sources.resources.finish_first_scan().await;
        sources
            .wait_for_servers(|server| only.is_none_or(|names| names.contains(&server.name)))
            .await;
        let (plugins, upstreams) = (sources.plugins.current(), sources.upstreams.current);
        let logs = [
            &sources.plugins.log,
            &sources.upstreams.log,
            &sources.prompts.log,
            &sources.resources.log,
            &sources.skills.log,
        ];
        let mut problems = config.problems.clone();
        problems.extend(logs.into_iter().flat_map(|log| log.current.clone()));
        for plugin in &plugins {
            if let Some(probing) = plugin.probe_sandbox(&config) {
                let untested = |reason| {
                    Problem::new(
                        &plugin.profile().file,
                        format!("cannot test its sandbox: {reason}"),
                    )
                };
                problems.extend(probing.await.err().map(untested));
                break;
            }
        }
        let broken = workers.gaps().into_iter().filter(|gap| gap.breaks_grants());
        problems.extend(broken.map(|gap| {
            Problem::new(
                &config.file,
                format!("this system cannot {gap}; to accept that for a plugin that you trust, set `sandbox = false` in its table"),
            )
        }));
        let catalog = sources.parts.catalog(None);
        drop(sources.plugins);
        workers.stop().await;
        let files = sources.resources.backend;
        problems.extend(files.index().unreadable(config.limits.resource_size));
        problems.extend(catalog.problems.clone());
        problems.extend(
            catalog
                .tools
                .values()
                .flat_map(|tool| tool.client_objections()),
        );
        let resources = catalog
            .resources
            .keys()
            .chain(files.index().files.keys())
            .cloned()
            .collect();
        Self {
            plugins,
            upstreams,
            catalog,
            resources,
            gaps: workers.gaps(),
            problems,
        }
    }
}
