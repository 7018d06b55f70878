//! Loads each source, and follows it from then on. Each has a task of its own, so that a slow one
//! does not hold up the others.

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
    watch::Watcher,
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
        plugins::Plugins::new(plugin_watch, workers, &config, linked, log()),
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
    tasks.spawn(config::follow(
        live.clone(),
        overrides,
        watcher.watch(),
        dependents,
        upstreams.clone(),
        config_log,
    ));
    tasks.spawn(files::follow(live.clone(), file_watch, files, log()));
    tasks.spawn(follow_upstreams(live.clone(), upstreams.clone()));
    tasks.spawn(prompts.follow(live.clone()));
    tasks.spawn(plugins.follow(live.clone(), announcements));
    (live.server.clone(), tasks)
}

async fn follow_upstreams(live: Arc<Live>, upstreams: Arc<UpstreamSet>) {
    loop {
        upstreams.changed().await;
        live.update(|parts| parts.upstreams = upstreams.listings());
    }
}
