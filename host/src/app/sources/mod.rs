//! Loads the backends from each source, and follows it from then on. Each kind of folder has a task
//! of its own, so that a slow one does not hold up the others.

mod config;
#[cfg(not(feature = "upstreams"))]
mod no_upstreams;
mod plugins;
mod prompts;
mod resources;

use std::{collections::BTreeMap, sync::Arc};

#[cfg(not(feature = "upstreams"))]
pub use no_upstreams::UpstreamSet;
use tokio::{sync::mpsc, task::JoinSet};
#[cfg(feature = "upstreams")]
pub use zmcp_backends::upstream::UpstreamSet;
use zmcp_backends::{
    library::{Announcement, Workers},
    linked::LinkedTools,
};
use zmcp_common::limits::Buffers;
use zmcp_config::{Config, Overrides};
use zmcp_pipeline::audit::Audit;
use zmcp_server::Server;

use self::{plugins::Plugins, prompts::Prompts, resources::Resources};
use super::{
    Additions,
    live::{Live, Parts, ProblemLog, Source},
    watch::{Watch, Watcher},
};

/// What both the serving threads and the reload thread use.
#[derive(Clone)]
pub struct Shared {
    pub buffers: Arc<Buffers>,
    pub workers: Workers,
    pub upstreams: Arc<UpstreamSet>,
}

/// Tools and prompts are complete before this returns, because some clients list only once. The
/// sources are followed for as long as the tasks are held.
pub async fn start(
    config: Config,
    overrides: Overrides,
    Additions {
        tools,
        hooks,
        sinks,
    }: Additions,
    Shared {
        buffers,
        workers,
        upstreams,
    }: Shared,
    announcements: mpsc::Receiver<Announcement>,
) -> (Arc<Server>, JoinSet<()>) {
    let (audit, config, watcher) = (Audit::new(&config, sinks), Arc::new(config), Watcher::new());
    let log = || ProblemLog::new(&audit);
    // Watch the config before anything is served, so that no write to it starts unseen.
    let (config_watch, mut config_log) = (watcher.watch(), log());
    config_watch.place(&config.file);
    config_log.update(&config.problems);
    let backends = BTreeMap::from([(Source::Upstreams, upstreams.update(&config))]);
    let mut parts = Parts {
        config: config.clone(),
        backends,
    };

    let folder_watches = [(); 3].map(|()| watcher.watch());
    let [resource_watch, prompt_watch, plugin_watch] = folder_watches.clone();
    let resources = Resources::start(resource_watch, config.clone(), log());
    let mut prompts = Prompts::new(prompt_watch, log());
    let mut plugins = Plugins::new(plugin_watch, &workers, announcements, &config, log());
    let (loaded, prompt_files, ()) = tokio::join!(
        plugins.load_all(config.clone()),
        prompts.load_all(config.clone()),
        upstreams.wait_for_first_tries(false)
    );
    let linked = (!tools.is_empty()).then(|| Arc::new(LinkedTools::new(tools, &config)));
    let plugin_count = loaded.len() + linked.iter().len();
    parts.set(Source::PromptFolders, prompt_files);
    parts.set(Source::ResourceFolders, [resources.backend.clone()]);
    parts.set(Source::Linked, linked);
    parts.set(Source::PluginFolders, loaded);

    let live = Live::new(parts, audit.clone(), buffers, hooks);
    let catalog = live.server.catalog();
    tracing::info!(
        "ready; plugins: {plugin_count}, tools: {}, prompts: {}",
        catalog.tools.len(),
        catalog.prompts.len()
    );
    let (mut tasks, (edit_sender, edits)) = (JoinSet::new(), mpsc::channel(1));
    tasks.spawn(config::follow(
        config,
        overrides,
        config_watch,
        config_log,
        edit_sender,
    ));
    tasks.spawn(resources.follow(live.clone()));
    tasks.spawn(prompts.follow(live.clone()));
    tasks.spawn(follow_upstreams(live.clone(), upstreams.clone()));
    tasks.spawn(follow_plugins_and_edits(
        live.clone(),
        plugins,
        upstreams,
        edits,
        folder_watches,
    ));
    (live.server.clone(), tasks)
}

/// One task does both, so that an edit and the plugins that follow from it enter the same snapshot.
/// Otherwise an edit that removes a virtual tool and disables its plugin would serve the raw tool
/// for a moment.
async fn follow_plugins_and_edits(
    live: Arc<Live>,
    mut plugins: Plugins,
    upstreams: Arc<UpstreamSet>,
    mut edits: mpsc::Receiver<Arc<Config>>,
    [resource_watch, prompt_watch, plugin_watch]: [Watch; 3],
) {
    loop {
        tokio::select! {
            event = plugins.next_event() => plugins.handle(event, &live).await,
            Some(config) = edits.recv() => {
                let earlier = live.config();
                live.update(|parts| {
                    parts.set(Source::PluginFolders, plugins.reconfigure(config.clone()));
                    parts.backends.insert(Source::Upstreams, upstreams.update(&config));
                    parts.config = config.clone();
                });
                if resources::is_affected(&earlier, &config) {
                    resource_watch.touch();
                }
                if prompts::is_affected(&earlier, &config) {
                    prompt_watch.touch();
                }
                plugin_watch.touch();
                tracing::info!("the config is reloaded");
            }
        }
    }
}

async fn follow_upstreams(live: Arc<Live>, upstreams: Arc<UpstreamSet>) {
    loop {
        upstreams.changed().await;
        // The new snapshot asks each backend for its offer.
        live.update(|_| ());
    }
}
