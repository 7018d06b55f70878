//! Watches the prompt folders, and reloads the prompts when they change.

use std::{mem, path::Path, sync::Arc};

use zmcp_backends::prompt_files::{PromptFile, PromptFolders};
use zmcp_config::Config;

use crate::app::{
    live::{Live, ProblemLog, Source},
    watch::{Changes, Watch},
};

pub struct Prompts {
    pub watch: Watch,
    folders: PromptFolders,
    pub log: ProblemLog,
}

impl Prompts {
    pub fn new(watch: Watch, log: ProblemLog) -> Self {
        Self {
            watch,
            folders: PromptFolders::default(),
            log,
        }
    }

    pub async fn load_all(&mut self, config: Arc<Config>) -> Vec<Arc<PromptFile>> {
        self.scan(config, Changes::Unknown).await
    }

    pub async fn follow(mut self, live: Arc<Live>) {
        loop {
            let changes = self.watch.changed().await;
            if changes.any(PromptFolders::is_affected_by) {
                let prompts = self.scan(live.config(), changes).await;
                live.update(|parts| parts.set(Source::PromptFolders, prompts));
            }
        }
    }

    async fn scan(&mut self, config: Arc<Config>, changes: Changes) -> Vec<Arc<PromptFile>> {
        let mut folders = mem::take(&mut self.folders);
        let scanning = self.watch.scan(move |watch| {
            config
                .folders
                .prompts
                .iter()
                .for_each(|folder| watch.place(folder));
            // Compare only file names: events report the real path, but a prompt's path may contain
            // symlinks.
            let may_have_changed =
                |file: &Path| changes.any(|path| path.file_name() == file.file_name());
            (
                folders.scan(&config, &may_have_changed, &|path| watch.path(path)),
                folders,
            )
        });
        let scan;
        (scan, self.folders) = scanning.await;
        self.log.update(&scan.problems);
        scan.entries
    }
}

/// Whether an edit of the config needs a new scan.
pub fn is_affected(earlier: &Config, edited: &Config) -> bool {
    earlier.folders.prompts != edited.folders.prompts
        || earlier.folders.skills != edited.folders.skills
        || earlier.limits.prompt_size != edited.limits.prompt_size
        // Remounting a folder causes no event.
        || earlier.awaits_folder
}
