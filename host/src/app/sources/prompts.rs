//! Follows the prompt folders.

use std::sync::Arc;

use crate::{
    app::{
        live::{Live, ProblemLog},
        watch::Watch,
    },
    catalog::Prompt,
    config::Config,
    prompts,
};

pub struct Prompts {
    watch: Watch,
    log: ProblemLog,
}

impl Prompts {
    pub fn new(watch: Watch, log: ProblemLog) -> Self {
        Self { watch, log }
    }

    pub async fn scan(&mut self, config: Arc<Config>) -> Vec<Arc<Prompt>> {
        let scanning = self.watch.scan(move |watch| {
            config
                .folders
                .prompts
                .iter()
                .for_each(|folder| watch.place(folder));
            prompts::scan(
                &config.folders.prompts,
                config.limits.prompt_size,
                &|path| watch.path(path),
            )
        });
        let scan = scanning.await;
        self.log.update(&scan.problems);
        scan.entries
            .into_iter()
            .map(|file| Arc::new(Prompt::File(Arc::new(file))))
            .collect()
    }

    pub async fn follow(mut self, live: Arc<Live>) {
        loop {
            self.watch.changed().await;
            let prompts = self.scan(live.config()).await;
            live.update(|parts| parts.prompts = prompts);
        }
    }
}
