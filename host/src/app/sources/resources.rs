//! Watches the resource folders, and keeps their index up to date.

use std::{path::Path, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use zmcp_backends::resource_files::{self, ResourceFiles};
use zmcp_common::os;
use zmcp_config::Config;
use zmcp_pipeline::catalog::Lists;
use zmcp_plugin_api::files;

use crate::app::{
    live::{Live, ProblemLog},
    watch::{Changes, Watch},
};

pub struct Resources {
    pub backend: Arc<ResourceFiles>,
    pub watch: Watch,
    first_scan: BoxFuture<'static, resource_files::Changes>,
    pub log: ProblemLog,
}

impl Resources {
    /// Starts the first scan, and does not wait for it.
    pub fn start(watch: Watch, config: Arc<Config>, log: ProblemLog) -> Self {
        let backend = Arc::<ResourceFiles>::default();
        Self {
            first_scan: scan(&watch, &backend, config).boxed(),
            backend,
            watch,
            log,
        }
    }

    /// Call this once, and only if [`Resources::follow`] is not used.
    pub async fn finish_first_scan(&mut self) {
        self.first_scan.as_mut().await;
        self.log.update(&self.backend.index().problems);
    }

    pub async fn follow(mut self, live: Arc<Live>) {
        self.finish_first_scan().await;
        loop {
            let updated = match self.watch.changed().await {
                Changes::Entries(paths) => {
                    let (backend, config) = (self.backend.clone(), live.config());
                    os::blocking(move || backend.update(paths.iter(), &config)).await
                }
                Changes::Unknown => None,
            };
            let changes = match updated {
                Some(changes) => changes,
                None => scan(&self.watch, &self.backend, live.config()).await,
            };
            self.log.update(&self.backend.index().problems);
            let lists = Lists {
                resources: changes.is_list_changed,
                ..Lists::default()
            };
            live.server.announce(lists, &changes.updated_uris);
        }
    }
}

/// Whether an edit of the config needs a new scan.
pub fn is_affected(backend: &ResourceFiles, earlier: &Config, edited: &Config) -> bool {
    earlier.folders.resources != edited.folders.resources
        || backend.has_other_rules(edited)
        // Remounting a folder causes no event.
        || earlier.awaits_folder
}

/// Starts at once, whether or not the future is awaited.
fn scan(
    watch: &Watch,
    backend: &Arc<ResourceFiles>,
    config: Arc<Config>,
) -> impl Future<Output = resource_files::Changes> + use<> {
    let backend = backend.clone();
    watch.scan(move |watch| {
        (config.folders.resources.iter()).for_each(|root| watch_root(watch, root));
        backend.scan(&config, &|folder| watch_folder(watch, folder))
    })
}

/// Watches the place of a served folder, and the ignore rules above it.
pub fn watch_root(watch: &Watch, root: &Path) {
    watch.place(root);
    let real = os::real_path(root);
    files::enclosing_ignore_files(&real)
        .iter()
        .for_each(|file| watch.place(file));
    // `git init` in a folder above brings its ignore rules into force. Elsewhere than on
    // Linux, watching a folder costs as much as watching everything under it.
    for above in real.ancestors().filter(|_| cfg!(target_os = "linux")) {
        watch.place(&above.join(".git"));
    }
}

pub fn watch_folder(watch: &Watch, folder: &Path) {
    watch.folder(folder);
    // An ignore file that is a link changes when its target does.
    let ignore_files = files::IGNORE_FILES.map(|name| folder.join(name));
    (ignore_files.iter().filter(|file| file.is_symlink())).for_each(|link| watch.place(link));
}
