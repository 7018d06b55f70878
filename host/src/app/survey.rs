//! Loads everything once, as a server would, and keeps every problem.

use std::{collections::BTreeMap, sync::Arc};

use zmcp_backends::{
    library::{self, Plugin, PluginSet, Workers},
    prompt_files::PromptFolders,
    resource_files::ResourceFiles,
    upstream::UpstreamSet,
};
use zmcp_common::{limits::Buffers, problem::Problem};
use zmcp_config::Config;
use zmcp_pipeline::{Backend, Catalog};
use zmcp_sandbox::Gap;

use super::live::{Parts, Source};

pub struct Survey {
    pub plugins: Vec<Arc<Plugin>>,
    pub catalog: Catalog,
    /// The URIs of the files, and of the resources that plugins offer.
    pub resources: Vec<String>,
    /// What a worker found not to be enforced.
    pub gaps: Vec<Gap>,
    pub problems: Vec<Problem>,
}

impl Survey {
    pub async fn of(config: Config) -> Self {
        let (buffers, config) = (Buffers::new(config.limits.buffered_size), Arc::new(config));
        let upstreams = UpstreamSet::new(buffers.clone());
        let backends = BTreeMap::from([(Source::Upstreams, upstreams.update(&config))]);
        let (mut parts, mut problems) = (
            Parts {
                config: config.clone(),
                backends,
            },
            config.problems.clone(),
        );

        let (workers, _announcements) = Workers::new(&config, buffers);
        let mut set = PluginSet::new(&workers, config.clone());
        set.update(library::find(&config, &|_| ()), config.clone());
        set.finish_first_loads().await;
        let plugins = set.current().report_to(&mut problems);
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
        drop(set);
        workers.stop().await;
        parts.set(Source::PluginFolders, plugins.clone());

        let prompts = PromptFolders::default().scan(&config, &|_| true, &|_| ());
        parts.set(Source::PromptFolders, prompts.report_to(&mut problems));
        let files = ResourceFiles::default();
        files.scan(&config, &|_| ());
        problems.extend(files.index().problems.clone());
        problems.extend(files.index().unreadable(config.limits.resource_size));

        upstreams.wait_for_first_tries(true).await;
        let catalog = parts.catalog(None);
        upstreams.stop().await;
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
