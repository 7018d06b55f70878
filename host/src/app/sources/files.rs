//! Follows the resource folders.

use std::sync::Arc;

use futures_util::{FutureExt, future::ready};
use zmcp_plugin_api::files;

use crate::{
    app::{
        live::{Live, ProblemLog},
        watch::Watch,
    },
    catalog::{Lists, PendingFiles},
    config::Config,
    resources::FileIndex,
    sys,
};

/// Starts at once, whether or not the future is awaited.
pub fn scan(watch: &Watch, config: Arc<Config>) -> impl Future<Output = Arc<FileIndex>> + use<> {
    watch.scan(move |watch| {
        for folder in &config.folders.resources {
            watch.place(folder);
            for ignore_file in files::enclosing_ignore_files(&sys::real_path(folder)) {
                watch.place(&ignore_file);
            }
        }
        Arc::new(FileIndex::scan(
            &config.folders.resources,
            &config.private_files(),
            &|folder| watch.folder(folder),
        ))
    })
}

pub async fn follow(live: Arc<Live>, watch: Watch, first: PendingFiles, mut log: ProblemLog) {
    let mut index = first.await;
    loop {
        log.update(&index.problems);
        watch.changed().await;
        let earlier = std::mem::replace(&mut index, scan(&watch, live.config()).await);
        live.update(|parts| parts.files = ready(index.clone()).boxed().shared());
        let lists = Lists {
            resources: !index.lists_the_same_as(&earlier),
            ..Lists::default()
        };
        live.server.announce(lists, &index.updated_since(&earlier));
    }
}
