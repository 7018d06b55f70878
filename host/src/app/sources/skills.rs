//! Watches the skill folders, and reloads the skills when they change.

use std::{mem, path::Path, sync::Arc};

use zmcp_backends::skills::{Skill, SkillFolders, updated_uris};
use zmcp_config::Config;
use zmcp_pipeline::catalog::Lists;

use super::resources::{watch_folder, watch_root};
use crate::app::{
    live::{Live, ProblemLog, Source},
    watch::{Changes, Watch},
};

pub struct Skills {
    pub watch: Watch,
    folders: SkillFolders,
    pub current: Vec<Arc<Skill>>,
    pub log: ProblemLog,
}

impl Skills {
    pub async fn load(watch: Watch, config: Arc<Config>, log: ProblemLog) -> Self {
        let mut skills = Self {
            watch,
            folders: SkillFolders::default(),
            current: Vec::new(),
            log,
        };
        skills.current = skills.scan(config, Changes::Unknown).await;
        skills
    }

    pub async fn follow(mut self, live: Arc<Live>) {
        loop {
            let changes = self.watch.changed().await;
            let skills = self.scan(live.config(), changes).await;
            if (skills.iter().map(Arc::as_ptr)).ne(self.current.iter().map(Arc::as_ptr)) {
                live.update(|parts| parts.set(Source::SkillFolders, skills.clone()));
                (live.server).announce(Lists::default(), &updated_uris(&self.current, &skills));
                self.current = skills;
            }
        }
    }

    async fn scan(&mut self, config: Arc<Config>, changes: Changes) -> Vec<Arc<Skill>> {
        let mut folders = mem::take(&mut self.folders);
        let scanning = self.watch.scan(move |watch| {
            (config.folders.skills.iter()).for_each(|root| watch_root(watch, root));
            // After an event that names no file, sizes and dates tell which have changed.
            let may_have_changed =
                |file: &Path| matches!(&changes, Changes::Entries(paths) if paths.contains(file));
            (
                folders.scan(&config, &may_have_changed, &|folder| {
                    watch_folder(watch, folder)
                }),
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
    // Remounting a folder causes no event.
    SkillFolders::is_affected_by(earlier, edited) || earlier.awaits_folder
}
