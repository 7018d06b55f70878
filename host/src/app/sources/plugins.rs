//! Watches the plugin folders, and handles announcements from running plugins.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use zmcp_backends::library::{self, Announcement, Plugin, PluginSet, Workers};
use zmcp_config::Config;
use zmcp_pipeline::catalog::Lists;
use zmcp_plugin_api::files::is_hidden;

use crate::app::{
    live::{Live, ProblemLog, Source},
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

    pub async fn load_all(&mut self, config: Arc<Config>) -> Vec<Arc<Plugin>> {
        self.scan(config).await;
        self.set.finish_first_loads().await;
        self.current()
    }

    /// Applies a config to the libraries that are known, without waiting for a scan.
    pub fn reconfigure(&mut self, config: Arc<Config>) -> Vec<Arc<Plugin>> {
        self.set.reconfigure(config);
        self.current()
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
            Event::LoadFinished | Event::Announced(Announcement::SpecChanged) => {}
        }
        live.update(|parts| parts.set(Source::PluginFolders, self.current()));
    }

    async fn scan(&mut self, config: Arc<Config>) {
        let scanning = self.watch.scan(move |watch| {
            for folder in &config.folders.plugins {
                watch.place(folder);
                watch.path(folder);
            }
            // Watch symlink targets, so that a link into a crate's `target` reloads on each build.
            (library::find(&config, &|link| watch.path(link)), config)
        });
        let (found, config) = scanning.await;
        self.set.update(found, config);
    }

    pub fn current(&mut self) -> Vec<Arc<Plugin>> {
        let current = self.set.current();
        self.log.update(&current.problems);
        current.entries
    }
}

fn next_change(watch: Watch) -> BoxFuture<'static, ()> {
    // A hidden file is never a plugin, and is often a copy in progress.
    Box::pin(async move { while !watch.changed().await.any(|path| !is_hidden(path)) {} })
}

/// A plugin can announce a change only for its own resources.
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
