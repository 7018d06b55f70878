//! Loads everything once, as a server would, and collects every problem.

use std::sync::Arc;

use zmcp_backends::library::Plugin;
use zmcp_common::problem::Problem;
use zmcp_config::Config;
use zmcp_pipeline::{Backend, Catalog};
use zmcp_sandbox::Gap;

use super::sources::{Shared, Sources};

pub struct Survey {
    pub plugins: Vec<Arc<Plugin>>,
    pub catalog: Catalog,
    /// The URIs of the files, and of the resources that plugins offer.
    pub resources: Vec<String>,
    /// The sandbox restrictions that a worker reported as not enforced.
    pub gaps: Vec<Gap>,
    pub problems: Vec<Problem>,
}

impl Survey {
    pub async fn of(config: Config) -> Self {
        let (config, (shared, announcements)) = (Arc::new(config.clone()), Shared::new(&config));
        let Shared {
            workers, upstreams, ..
        } = &shared;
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
        let plugins = sources.plugins.current();
        let logs = [
            &sources.plugins.log,
            &sources.prompts.log,
            &sources.resources.log,
        ];
        let mut problems = config.problems.clone();
        problems.extend(logs.into_iter().flat_map(|log| log.current.clone()));
        if let Some(sandboxed) = plugins.iter().find(|plugin| plugin.config.sandbox) {
            problems.extend(sandboxed.probe_sandbox(&config).await.err().map(|reason| {
                Problem::new(
                    &sandboxed.profile().file,
                    format!("cannot test its sandbox: {reason}"),
                )
            }));
            let broken = workers.gaps().into_iter().filter(|gap| gap.breaks_grants());
            problems.extend(broken.map(|gap| {
                Problem::new(
                    &config.file,
                    format!("this system cannot {gap}; to accept that for a plugin that you trust, set `sandbox = false` in its table"),
                )
            }));
        }
        drop(sources.plugins);
        workers.stop().await;
        upstreams.wait_for_first_tries(true).await;
        let catalog = sources.parts.catalog(None);
        upstreams.stop().await;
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
            catalog,
            resources,
            gaps: workers.gaps(),
            problems,
        }
    }
}
