//! Loads the backends from each source, and then watches the source for changes. Each kind of
//! folder has a task of its own, so that a slow one does not hold up the others.

mod config;
#[cfg(not(feature = "upstreams"))]
mod no_upstreams;
mod plugins;
mod prompts;
mod resources;

use std::{collections::BTreeMap, sync::Arc};

use tokio::{sync::mpsc, task::JoinSet};
use zmcp_backends::{
    library::{Announcement, Workers},
    linked::LinkedTools,
    resource_files::ResourceFiles,
};
use zmcp_common::limits::Buffers;
use zmcp_config::{Config, Overrides};
use zmcp_pipeline::{Hooks, audit::Audit};
use zmcp_plugin_api::Tool;
use zmcp_server::Server;

use self::{plugins::Plugins, prompts::Prompts, resources::Resources};
use super::{
    live::{Live, Parts, ProblemLog, Source},
    watch::{Watch, Watcher},
};

#[cfg(not(feature = "upstreams"))]
pub use no_upstreams::UpstreamSet;
#[cfg(feature = "upstreams")]
pub use zmcp_backends::upstream::UpstreamSet;

/// What both the serving threads and the reload thread use.
#[derive(Clone)]
pub struct Shared {
    pub buffers: Arc<Buffers>,
    pub workers: Workers,
    pub upstreams: Arc<UpstreamSet>,
}

impl Shared {
    /// Call this on the runtime that will serve. Also returns the receiver for plugins'
    /// announcements.
    pub fn new(config: &Config) -> (Self, mpsc::Receiver<Announcement>) {
        let buffers = Buffers::new(config.limits.buffered_size);
        let (workers, announcements) = Workers::new(config, buffers.clone());
        let upstreams = Arc::new(UpstreamSet::new(buffers.clone()));
        (
            Self {
                buffers,
                workers,
                upstreams,
            },
            announcements,
        )
    }
}

/// Every source, loaded once. A server then watches them, and `zmcp check` reports on them.
pub struct Sources {
    pub parts: Parts,
    pub plugins: Plugins,
    pub prompts: Prompts,
    pub resources: Resources,
    upstreams: Arc<UpstreamSet>,
    config_watch: Watch,
    config_log: ProblemLog,
}

impl Sources {
    /// Tools and prompts are complete before this returns, because some clients list only once.
    pub async fn load(
        config: Arc<Config>,
        tools: Vec<Tool>,
        shared: &Shared,
        announcements: mpsc::Receiver<Announcement>,
        audit: &Arc<Audit>,
    ) -> Self {
        let (watcher, upstreams, log) = (Watcher::new(), shared.upstreams.clone(), || {
            ProblemLog::new(audit)
        });
        // Watch the config before anything is served, so that no write to it starts unseen.
        let (config_watch, mut config_log) = (watcher.watch(), log());
        config_watch.place(&config.file);
        config_log.update(&config.problems);
        let backends = BTreeMap::from([(Source::Upstreams, upstreams.update(&config))]);
        let mut parts = Parts {
            config: config.clone(),
            backends,
        };

        let resources = Resources::start(watcher.watch(), config.clone(), log());
        let mut prompts = Prompts::new(watcher.watch(), log());
        let mut plugins = Plugins::new(
            watcher.watch(),
            &shared.workers,
            announcements,
            &config,
            log(),
        );
        let (libraries, prompt_files, ()) = tokio::join!(
            plugins.load_all(config.clone()),
            prompts.load_all(config.clone()),
            upstreams.wait_for_first_tries(false)
        );
        parts.set(Source::PromptFolders, prompt_files);
        parts.set(Source::ResourceFolders, [resources.backend.clone()]);
        parts.set(
            Source::Linked,
            (!tools.is_empty()).then(|| Arc::new(LinkedTools::new(tools, &config))),
        );
        parts.set(Source::PluginFolders, libraries);
        Self {
            parts,
            plugins,
            prompts,
            resources,
            upstreams,
            config_watch,
            config_log,
        }
    }

    /// Creates the server. The sources are watched until the returned tasks are dropped.
    pub fn follow(
        self,
        overrides: Overrides,
        audit: Arc<Audit>,
        buffers: Arc<Buffers>,
        hooks: Hooks,
    ) -> (Arc<Server>, JoinSet<()>) {
        let Self {
            parts,
            plugins,
            prompts,
            resources,
            upstreams,
            config_watch,
            config_log,
        } = self;
        let plugin_count =
            parts.backends[&Source::PluginFolders].len() + parts.backends[&Source::Linked].len();
        let live = Live::new(parts, audit, buffers, hooks);
        let catalog = live.server.catalog();
        tracing::info!(
            "ready; plugins: {plugin_count}, tools: {}, prompts: {}",
            catalog.tools.len(),
            catalog.prompts.len()
        );
        let watches = [&resources.watch, &prompts.watch, &plugins.watch].map(Watch::clone);
        let (mut tasks, (edit_sender, edits)) = (JoinSet::new(), mpsc::channel(1));
        tasks.spawn(config::follow(
            live.config(),
            overrides,
            config_watch,
            config_log,
            edit_sender,
        ));
        let files = resources.backend.clone();
        tasks.spawn(resources.follow(live.clone()));
        tasks.spawn(prompts.follow(live.clone()));
        tasks.spawn(follow_upstreams(live.clone(), upstreams.clone()));
        tasks.spawn(follow_plugins_and_edits(
            live.clone(),
            plugins,
            upstreams,
            files,
            edits,
            watches,
        ));
        (live.server.clone(), tasks)
    }
}

/// Handles plugin changes and config edits in one task, so that an edit and its effect on plugins
/// enter the same snapshot. Otherwise an edit that removes a virtual tool and disables its plugin
/// would serve the raw tool for a moment.
async fn follow_plugins_and_edits(
    live: Arc<Live>,
    mut plugins: Plugins,
    upstreams: Arc<UpstreamSet>,
    files: Arc<ResourceFiles>,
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
                if resources::is_affected(&files, &earlier, &config) {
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
