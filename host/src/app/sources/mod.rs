//! Loads the backends from each source, and then watches the source for changes. Each kind of
//! folder has a task of its own, so that a slow one does not hold up the others.

mod config;
mod plugins;
mod prompts;
mod resources;
mod skills;
mod upstreams;

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use tokio::{sync::mpsc, task::JoinSet};
use zmcp_backends::{
    linked::LinkedTools,
    process::{Announcement, Workers},
    resource_files::ResourceFiles,
};
use zmcp_common::limits::Buffers;
use zmcp_config::{Config, Overrides};
use zmcp_pipeline::{Hooks, Profile, audit::Audit};
use zmcp_plugin_api::Tool;
use zmcp_server::Server;

use self::{
    plugins::Plugins, prompts::Prompts, resources::Resources, skills::Skills, upstreams::Upstreams,
};
use super::{
    live::{Live, Parts, ProblemLog, Source},
    watch::{Watch, Watcher},
};

/// What both the serving threads and the reload thread use.
#[derive(Clone)]
pub struct Shared {
    pub buffers: Arc<Buffers>,
    pub workers: Workers,
}

impl Shared {
    /// Call this on the runtime that will serve. Also returns the receiver for plugins'
    /// announcements.
    pub fn new(config: &Config, shows_progress: bool) -> (Self, mpsc::Receiver<Announcement>) {
        let buffers = Buffers::new(config.limits.buffered_size);
        let (mut workers, announcements) = Workers::new(config, buffers.clone());
        workers.shows_progress = shows_progress;
        (Self { buffers, workers }, announcements)
    }
}

/// Every source, loaded once. A server then watches them, and `zmcp check` reports on them.
pub struct Sources {
    pub parts: Parts,
    pub plugins: Plugins,
    pub prompts: Prompts,
    pub resources: Resources,
    pub skills: Skills,
    pub upstreams: Upstreams,
    config_watch: Watch,
    config_log: ProblemLog,
}

impl Sources {
    /// Libraries, prompts and skills are complete before this returns, because some clients list only once.
    /// So is each MCP server that has a listing in the cache, and nothing waits for the others.
    pub async fn load(
        config: Arc<Config>,
        tools: Vec<Tool>,
        shared: &Shared,
        announcements: mpsc::Receiver<Announcement>,
        audit: &Arc<Audit>,
    ) -> Self {
        let (watcher, log) = (Watcher::new(), || ProblemLog::new(audit));
        // Watch the config before anything is served, so that no write to it starts unseen.
        let (config_watch, mut config_log) = (watcher.watch(), log());
        config_watch.place(&config.file);
        config_log.update(&config.problems);
        let mut parts = Parts {
            config: config.clone(),
            backends: BTreeMap::new(),
        };
        let resources = Resources::start(watcher.watch(), config.clone(), log());
        let mut upstreams = Upstreams::new(&shared.workers, log());
        parts.set_plugins(Source::Upstreams, upstreams.update(&config));
        let mut prompts = Prompts::new(watcher.watch(), log());
        let mut plugins = Plugins::new(
            watcher.watch(),
            &shared.workers,
            announcements,
            &config,
            log(),
        );
        let ((), prompt_files, skills) = tokio::join!(
            plugins.load_libraries(config.clone()),
            prompts.load_all(config.clone()),
            Skills::load(watcher.watch(), config.clone(), log())
        );
        parts.set(Source::PromptFolders, prompt_files);
        parts.set(Source::SkillFolders, skills.current.clone());
        parts.set(Source::ResourceFolders, [resources.backend.clone()]);
        parts.set(
            Source::Linked,
            (!tools.is_empty()).then(|| Arc::new(LinkedTools::new(tools, &config))),
        );
        plugins.add_to(&mut parts);
        Self {
            parts,
            plugins,
            prompts,
            resources,
            skills,
            upstreams,
            config_watch,
            config_log,
        }
    }

    /// Waits until each MCP server has given its lists or has failed to. A recent listing in the cache
    /// will do, except for the servers that `must_start`.
    pub async fn wait_for_servers(&mut self, must_start: impl Fn(&Profile) -> bool) {
        let known = [self.plugins.current(), self.upstreams.current.clone()].concat();
        let refreshing = join_all(
            known
                .iter()
                .map(|server| server.refresh(must_start(server.profile()))),
        );
        tokio::join!(refreshing, self.plugins.load_scripts());
        self.plugins.add_to(&mut self.parts);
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
            skills,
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
        let watches = [
            &resources.watch,
            &prompts.watch,
            &skills.watch,
            &plugins.watch,
        ]
        .map(Watch::clone);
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
        tasks.spawn(skills.follow(live.clone()));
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
    mut upstreams: Upstreams,
    files: Arc<ResourceFiles>,
    mut edits: mpsc::Receiver<Arc<Config>>,
    [resource_watch, prompt_watch, skill_watch, plugin_watch]: [Watch; 4],
) {
    loop {
        tokio::select! {
                   event = plugins.next_event() => plugins.handle(event, &live).await,
                   Some(config) = edits.recv() => {
                       let earlier = live.config();
                       live.update(|parts| {
                           plugins.reconfigure(config.clone());
                           plugins.add_to(parts);
                           parts.set_plugins(Source::Upstreams, upstreams.update(&config));
                           parts.config = config.clone();
                       });
                       if resources::is_affected(&files, &earlier, &config) {
                           resource_watch.touch();
                       }
                       if prompts::is_affected(&earlier, &config) {
                           prompt_watch.touch();
                       }
                       if skills::is_affected(&earlier, &config) {
        skill_watch.touch();
        }
                       plugin_watch.touch();
                       tracing::info!("the config is reloaded");
                   }
               }
    }
}
