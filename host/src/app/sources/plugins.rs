//! Follows the plugin folders, and what running plugins announce.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use zmcp_plugin_api::Tool;

use crate::{
    app::{
        live::{Live, ProblemLog},
        watch::Watch,
    },
    catalog::{Lists, Offer},
    config::Config,
    plugins::{self, Announcement, Plugin, PluginSet, Workers},
};

pub struct Plugins {
    watch: Watch,
    /// Kept between events: dropping it while it waits for quiet would lose the change.
    changed: BoxFuture<'static, ()>,
    announcements: mpsc::Receiver<Announcement>,
    set: PluginSet,
    linked: Option<Plugin>,
    offers: Vec<Arc<Offer>>,
    log: ProblemLog,
}

pub enum Event {
    FolderChanged,
    LoadFinished,
    Announced(Announcement),
}

impl Plugins {
    pub fn new(
        watch: Watch,
        (workers, announcements): (&Workers, mpsc::Receiver<Announcement>),
        config: &Arc<Config>,
        linked: Vec<Tool>,
        log: ProblemLog,
    ) -> Self {
        let linked = (!linked.is_empty()).then(|| Plugin::linked(linked, config));
        Self {
            changed: next_change(watch.clone()),
            watch,
            announcements,
            linked,
            set: PluginSet::new(workers, config.clone()),
            offers: Vec::new(),
            log,
        }
    }

    pub async fn load_all(&mut self, config: Arc<Config>) -> Vec<Arc<Offer>> {
        self.scan(config).await;
        self.set.finish_first_loads().await;
        self.offers()
    }

    /// Applies a config to the libraries that are known, without waiting for a scan.
    pub fn reconfigure(&mut self, config: Arc<Config>) -> Vec<Arc<Offer>> {
        self.set.reconfigure(config);
        self.offers()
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
        let offers = self.offers();
        live.update(|parts| parts.offers = offers);
    }

    async fn scan(&mut self, config: Arc<Config>) {
        let scanning = self.watch.scan(move |watch| {
            for folder in &config.folders.plugins {
                watch.place(folder);
                watch.path(folder);
            }
            // A link into a crate's `target` follows each build.
            (plugins::find(&config, &|link| watch.path(link)), config)
        });
        let (found, config) = scanning.await;
        self.set.update(found, config);
    }

    /// Compiles the schemas only of what has changed.
    fn offers(&mut self) -> Vec<Arc<Offer>> {
        let current = self.set.current();
        self.log.update(&current.problems);
        let offer = |plugin| {
            self.offers
                .iter()
                .find(|offer| offer.is_current_for(&plugin))
                .cloned()
                .unwrap_or_else(|| Offer::new(plugin))
        };
        self.offers = self
            .linked
            .clone()
            .into_iter()
            .chain(current.entries)
            .map(offer)
            .collect();
        self.offers.clone()
    }
}

fn next_change(watch: Watch) -> BoxFuture<'static, ()> {
    Box::pin(async move { watch.changed().await })
}

/// A plugin speaks only for its own resources.
fn announce_update(live: &Live, plugin: &str, uri: String) {
    if live
        .server
        .catalog()
        .provider_of(&uri)
        .is_some_and(|provider| provider.plugin.name() == plugin)
    {
        live.server.announce(Lists::default(), &[uri]);
    }
}
