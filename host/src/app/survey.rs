//! Loads everything once, as a server would, and keeps every problem.

use std::sync::Arc;

use futures_util::{FutureExt, future::ready};

use crate::{
    catalog::{Catalog, Offer, Prompt},
    config::Config,
    plugins::{self, Plugin, PluginSet, Workers},
    problem::Problem,
    prompts,
    resources::FileIndex,
    sys::Gap,
    upstream::UpstreamSet,
};

pub struct Survey {
    pub plugins: Vec<Plugin>,
    pub catalog: Catalog,
    pub files: Arc<FileIndex>,
    /// What a worker found not to be enforced.
    pub gaps: Vec<Gap>,
    pub problems: Vec<Problem>,
}

impl Survey {
    pub async fn of(config: Config) -> Self {
        let upstreams = UpstreamSet::default();
        upstreams.update(&config);
        let (config, (workers, _announcements)) =
            (Arc::new(config.clone()), Workers::new(config.places.cache));
        let (mut problems, mut set) = (
            config.problems.clone(),
            PluginSet::new(&workers, config.clone()),
        );
        set.update(plugins::find(&config, &|_| ()), config.clone());
        set.finish_first_loads().await;
        let plugins = set.current().report_to(&mut problems);
        let mut loaded = plugins.iter().filter_map(Plugin::loaded);
        if let Some(sandboxed) = loaded.find(|plugin| plugin.config.sandbox) {
            problems.extend(sandboxed.probe_sandbox(&config).await.err().map(|reason| {
                Problem::new(
                    &sandboxed.path,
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
        upstreams.wait_for_all().await;
        let listings = upstreams.listings();
        upstreams.stop().await;
        let prompts = prompts::scan(&config.folders.prompts, config.limits.prompt_size, &|_| ())
            .report_to(&mut problems);
        let files = Arc::new(FileIndex::scan(
            &config.folders.resources,
            &config.private_files(),
            &|_| (),
        ));
        problems.extend(
            files
                .problems
                .iter()
                .cloned()
                .chain(files.unreadable(config.limits.resource_size)),
        );

        let offers: Vec<_> = plugins.iter().cloned().map(Offer::new).collect();
        let prompts: Vec<_> = prompts
            .into_iter()
            .map(|file| Arc::new(Prompt::File(Arc::new(file))))
            .collect();
        let catalog = Catalog::new(
            config,
            &offers,
            &listings,
            &prompts,
            ready(files.clone()).boxed().shared(),
        );
        problems.extend(
            catalog.problems.iter().cloned().chain(
                catalog
                    .tools
                    .values()
                    .flat_map(|tool| tool.client_objections()),
            ),
        );
        Self {
            plugins,
            catalog,
            files,
            gaps: workers.gaps(),
            problems,
        }
    }
}
