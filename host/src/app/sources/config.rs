//! Follows `zmcp.toml`. A broken edit leaves the last good config in force.

use std::sync::Arc;

use crate::{
    app::{
        live::{Live, ProblemLog},
        watch::Watch,
    },
    config::{Config, Overrides},
    problem::Problem,
    upstream::UpstreamSet,
};

pub async fn follow(
    live: Arc<Live>,
    overrides: Overrides,
    watch: Watch,
    dependents: [Watch; 3],
    upstreams: Arc<UpstreamSet>,
    mut log: ProblemLog,
) {
    loop {
        // At once the first time, for an edit made while the server was starting.
        let (running, overrides) = (live.config(), overrides.clone());
        let file = running.file.clone();
        let loaded = watch.scan(move |watch| {
            watch.place(&file);
            watch.path(&file);
            Config::load(&overrides)
        });
        match loaded.await {
            // Falling back to the defaults would lift the operator's restrictions.
            Ok(config) if running.has_file && !config.has_file => {
                log.update(&[Problem::new(
                    &running.file,
                    "it is gone; the last good config stays until a restart",
                )]);
            }
            Ok(mut config) => {
                config.keep_fixed_parts_of(&running);
                log.update(&config.problems);
                if config != *running {
                    upstreams.update(&config);
                    live.update(|parts| {
                        (parts.config, parts.upstreams) = (Arc::new(config), upstreams.listings())
                    });
                    dependents.iter().for_each(Watch::touch);
                    tracing::info!("the config is reloaded");
                }
            }
            Err(error) => {
                let problem = error
                    .downcast()
                    .unwrap_or_else(|error| Problem::new(&running.file, format!("{error:#}")));
                log.update(&[problem.adding("; the last good config stays")]);
            }
        }
        watch.changed().await;
    }
}
