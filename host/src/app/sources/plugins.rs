//! Watches the plugin folders, and handles announcements from running plugins.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use zmcp_backends::{
    plugins::{self, Plugin, PluginSet},
    process::{Announcement, Workers},
};
use zmcp_config::Config;
use zmcp_pipeline::catalog::Lists;
use zmcp_plugin_api::files::has_hidden_name;

use crate::app::{
    live::{Live, Parts, ProblemLog, Source},
    watch::Watch,
};

pub struct Plugins {
    pub watch: Watch,
    /// Kept between events: dropping it while it is debouncing would lose the change.
    changed: BoxFuture<'static, ()>,
    announcements: mpsc::Receiver<Announcement>,
    set: PluginSet,
    pub log: ProblemLog,
}

pub enum Event {
    FolderChanged,
    LoadFinished,
    Announced(Announcement),
}

impl Plugins {
    pub fn new(
        watch: Watch,
        workers: &Workers,
        announcements: mpsc::Receiver<Announcement>,
        config: &Arc<Config>,
        log: ProblemLog,
    ) -> Self {
        Self {
            changed: next_change(watch.clone()),
            watch,
            announcements,
            set: PluginSet::new(workers, config.clone()),
            log,
        }
    }

    /// Also starts to load the scripts.
    pub async fn load_libraries(&mut self, config: Arc<Config>) {
        self.scan(config).await;
        self.set.finish_first_loads(false).await;
    }

    pub async fn load_scripts(&mut self) {
        self.set.finish_first_loads(true).await;
    }

    /// Applies a config to the plugins that are known, without waiting for a scan.
    pub fn reconfigure(&mut self, config: Arc<Config>) {
        self.set.reconfigure(config);
    }

    /// Cancel-safe.
    pub async fn next_event(&mut self) -> Event {
        tokio::select! {
            () = &mut self.changed => {
                self.changed = next_change(self.watch.clone());
                Event::FolderChanged
            }
            true = self.set.finish_a_load() => Event::LoadFinished,
            Some(announcement) = self.announcements.recv() => Event::Announced(announcement),
        }
    }

    pub async fn handle(&mut self, event: Event, live: &Live) {
        match event {
            Event::FolderChanged => self.scan(live.config()).await,
            Event::Announced(Announcement::ResourceUpdated { plugin, uri }) => {
                return announce_update(live, &plugin, uri);
            }
            Event::LoadFinished | Event::Announced(Announcement::OfferChanged) => {}
        }
        live.update(|parts| self.add_to(parts));
    }

    async fn scan(&mut self, config: Arc<Config>) {
        let scanning = self.watch.scan(move |watch| {
            for folder in &config.folders.plugins {
                watch.place(folder);
                watch.path(folder);
            }
            // Watch symlink targets, so that a link into a crate's `target` reloads on each build.
            (plugins::find(&config, &|link| watch.path(link)), config)
        });
        let (found, config) = scanning.await;
        self.set.update(found, config);
    }

    pub fn add_to(&mut self, parts: &mut Parts) {
        parts.set_plugins(Source::PluginFolders, self.current());
        (parts.backends.entry(Source::PluginFolders).or_default()).extend(self.set.starting());
    }

    pub fn current(&mut self) -> Vec<Arc<dyn Plugin>> {
        let current = self.set.current();
        self.log.update(&current.problems);
        current.entries
    }
}

fn next_change(watch: Watch) -> BoxFuture<'static, ()> {
    // A hidden file is never a plugin, and is often a copy in progress.
    Box::pin(async move { while !watch.changed().await.any(|path| !has_hidden_name(path)) {} })
}

/// A plugin or an upstream can announce a change only for its own resources.
fn announce_update(live: &Live, plugin: &str, uri: String) {
    if live
        .server
        .catalog()
        .offerer_of(&uri)
        .is_some_and(|offerer| offerer.name == plugin)
    {
        live.server.announce(Lists::default(), &[uri]);
    }
}
