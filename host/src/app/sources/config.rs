//! Watches `zmcp.toml` and the stored secrets, and reloads the config when either changes.

use std::{sync::Arc, thread, time::Duration};

use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use zmcp_common::os::Fingerprint;
use zmcp_config::{Config, Overrides};

use crate::app::{live::ProblemLog, watch::Watch};

/// A problem may go away without an event, for example when a folder is remounted or the file is
/// closed, so the config is polled while it has one.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long the file must stay unchanged after it is read. Only Linux reports whether a writer
/// still has it open.
const SETTLING_TIME: Duration =
    Duration::from_millis(if cfg!(target_os = "linux") { 20 } else { 300 });

/// Sends each config that differs from the one before it.
pub async fn follow(
    mut running: Arc<Config>,
    overrides: Overrides,
    watch: Watch,
    mut log: ProblemLog,
    edits: mpsc::Sender<Arc<Config>>,
) {
    // The first iteration picks up any edit made while the server was starting.
    loop {
        let (earlier, overrides) = (running.clone(), overrides.clone());
        let reading = watch.scan(move |watch| {
            watch.place(&earlier.file);
            watch.place(&earlier.places.secrets.file());
            let version = Fingerprint::at(&earlier.file);
            let edited = earlier.edited(&overrides);
            // Never use a half-written file: it is often valid, but lacks the later restrictions.
            thread::sleep(SETTLING_TIME);
            let is_stable = !watch.is_being_written() && Fingerprint::at(&earlier.file) == version;
            is_stable.then_some((edited, watch.is_open_for_writing()))
        });
        let Some((edited, is_unfinished)) = reading.await else {
            while watch.is_being_written() {
                sleep(SETTLING_TIME).await;
            }
            continue;
        };
        let must_retry = match edited {
            Ok(mut config) => {
                if is_unfinished {
                    config.allow_no_more_than(&running);
                }
                log.update(&config.problems);
                if config != *running {
                    running = Arc::new(config);
                    let _ = edits.send(running.clone()).await;
                }
                running.awaits_folder || is_unfinished
            }
            Err(problem) => {
                log.update(&[problem]);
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
