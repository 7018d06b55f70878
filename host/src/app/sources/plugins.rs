//! Follows the plugin folders, and what running plugins announce.

use std::sync::Arc;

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
    set: PluginSet,
    linked: Option<Plugin>,
    offers: Vec<Arc<Offer>>,
    log: ProblemLog,
}

impl Plugins {
    pub fn new(
        watch: Watch,
        workers: &Workers,
        config: &Arc<Config>,
        linked: Vec<Tool>,
        log: ProblemLog,
    ) -> Self {
        let linked = (!linked.is_empty()).then(|| Plugin::linked(linked, config));
        Self {
            watch,
            linked,
            set: PluginSet::new(workers, config.clone()),
            offers: Vec::new(),
            log,
        }
    }

    pub async fn load_all(&mut self, config: Arc<Config>) -> Vec<Arc<Offer>> {
        self.scan(config).await;
        while self.set.finish_a_load().await {}
        self.offers()
    }

    pub async fn follow(
        mut self,
        live: Arc<Live>,
        mut announcements: mpsc::Receiver<Announcement>,
    ) {
        let watch = self.watch.clone();
        // Kept across the loop's turns: dropping it while it waits for quiet would lose the change.
        let mut changed = Box::pin(watch.changed());
        loop {
            tokio::select! {
                () = &mut changed => {
                    self.scan(live.config()).await;
                    changed = Box::pin(watch.changed());
                }
                true = self.set.finish_a_load() => {}
                Some(announcement) = announcements.recv() => {
                    if let Announcement::ResourceUpdated { plugin, uri } = announcement {
                        announce_update(&live, &plugin, uri);
                        continue;
                    }
                }
            }
            let offers = self.offers();
            live.update(|parts| parts.offers = offers);
        }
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
