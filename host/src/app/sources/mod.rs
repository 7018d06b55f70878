//! Loads each source, and follows it from then on. Each kind of folder has a task of its own, so
//! that a slow one does not hold up the others.

mod config;
mod files;
mod plugins;
mod prompts;

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    Additions,
    live::{Live, Parts, ProblemLog},
    watch::{Watch, Watcher},
};
use crate::{
    audit::Audit,
    config::{Config, Overrides},
    dispatch::Dispatcher,
    plugins::{Announcement, Workers},
    server::Server,
    upstream::UpstreamSet,
};

/// Tools and prompts are complete before this returns, because some clients list only once. The
/// sources are followed for as long as the tasks are held.
pub async fn start(
    config: Config,
    overrides: Overrides,
    Additions {
        tools: linked,
        hooks,
        sinks,
    }: Additions,
    (workers, upstreams): (&Workers, &Arc<UpstreamSet>),
    announcements: mpsc::Receiver<Announcement>,
) -> (Arc<Server>, JoinSet<()>) {
    let audit = Audit::new(&config, sinks);
    let log = || ProblemLog::new(&audit);
    let (config, watcher, mut config_log) = (Arc::new(config), Watcher::new(), log());
    // Before anything is served, so that no write to the file starts unseen.
    let config_watch = watcher.watch();
    config_watch.place(&config.file);
    upstreams.update(&config);
    config_log.update(&config.problems);
    let (file_watch, prompt_watch, plugin_watch) =
        (watcher.watch(), watcher.watch(), watcher.watch());
    let dependents = [
        file_watch.clone(),
        prompt_watch.clone(),
        plugin_watch.clone(),
    ];
    let files = files::scan(&file_watch, config.clone()).boxed().shared();
    let (mut prompts, mut plugins) = (
        prompts::Prompts::new(prompt_watch, log()),
        plugins::Plugins::new(
            plugin_watch,
            (workers, announcements),
            &config,
            linked,
            log(),
        ),
    );
    let (offers, prompt_files, ()) = tokio::join!(
        plugins.load_all(config.clone()),
        prompts.scan(config.clone()),
        upstreams.wait_briefly()
    );
    let plugin_count = offers.len();

    let live = Live::new(
        Parts {
            config,
            offers,
            upstreams: upstreams.listings(),
            prompts: prompt_files,
            files: files.clone(),
        },
        Dispatcher::new(audit.clone(), hooks),
    );
    let catalog = live.server.catalog();
    tracing::info!(
        "ready; plugins: {plugin_count}, tools: {}, prompts: {}",
        catalog.tools.len(),
        catalog.prompts.len()
    );
    let mut tasks = JoinSet::new();
    let (edit_sender, edits) = mpsc::channel(1);
    tasks.spawn(config::follow(
        live.config(),
        overrides,
        config_watch,
        config_log,
        edit_sender,
    ));
    tasks.spawn(files::follow(live.clone(), file_watch, files, log()));
    tasks.spawn(follow_upstreams(live.clone(), upstreams.clone()));
    tasks.spawn(prompts.follow(live.clone()));
    tasks.spawn(follow_plugins_and_edits(
        live.clone(),
        plugins,
        upstreams.clone(),
        edits,
        dependents,
    ));
    (live.server.clone(), tasks)
}

/// One task does both, so that an edit and the plugins that follow from it enter the same snapshot.
/// Otherwise an edit that removes a virtual tool and disables its plugin would serve the raw tool
/// for a moment.
async fn follow_plugins_and_edits(
    live: Arc<Live>,
    mut plugins: plugins::Plugins,
    upstreams: Arc<UpstreamSet>,
    mut edits: mpsc::Receiver<Arc<Config>>,
    dependents: [Watch; 3],
) {
    loop {
        tokio::select! {
            event = plugins.next_event() => plugins.handle(event, &live).await,
            Some(config) = edits.recv() => {
                let offers = plugins.reconfigure(config.clone());
                live.update(|parts| {
                    upstreams.update(&config);
                    parts.upstreams = upstreams.listings();
                    (parts.config, parts.offers) = (config, offers);
                });
                dependents.iter().for_each(Watch::touch);
                tracing::info!("the config is reloaded");
            }
        }
    }
}

async fn follow_upstreams(live: Arc<Live>, upstreams: Arc<UpstreamSet>) {
    loop {
        upstreams.changed().await;
        live.update(|parts| parts.upstreams = upstreams.listings());
    }
}
