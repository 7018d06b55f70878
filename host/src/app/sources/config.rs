//! Follows `zmcp.toml`.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    app::{live::ProblemLog, watch::Watch},
    config::{Config, Overrides},
};

/// A problem may end with no event for the file, as when a folder is mounted again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const WRITER_CHECK_INTERVAL: Duration = Duration::from_millis(40);

/// Sends each config that differs from the one before it.
pub async fn follow(
    mut running: Arc<Config>,
    overrides: Overrides,
    watch: Watch,
    mut log: ProblemLog,
    edits: mpsc::Sender<Arc<Config>>,
) {
    // The first turn is for an edit made while the server was starting.
    loop {
        let (earlier, overrides) = (running.clone(), overrides.clone());
        let edited = watch.scan(move |watch| {
            watch.place(&earlier.file);
            earlier.edited(&overrides)
        });
        let edited = edited.await;
        // The first half of a file is often valid, and lacks the restrictions of the second.
        if watch.is_being_written() {
            while watch.is_being_written() {
                sleep(WRITER_CHECK_INTERVAL).await;
            }
            continue;
        }
        let must_retry = match edited {
            Ok(config) => {
                log.update(&config.problems);
                if config != *running {
                    running = Arc::new(config);
                    let _ = edits.send(running.clone()).await;
                }
                running.awaits_folder
            }
            Err(problem) => {
                log.update(&[problem.adding("; the last good config stays")]);
                true
            }
        };
        if must_retry {
            let _ = timeout(RETRY_INTERVAL, watch.changed()).await;
        } else {
            watch.changed().await;
        }
    }
}
