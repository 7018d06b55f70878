//! Keeps the index up to date with the documents, on a background thread that outlives the call.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use zmcp_plugin_api::{Context, IsolationError, json};

use crate::{
    Config,
    documents::{Documents, digest},
    extract,
    index::{self, Manifest, Snapshot, Writer, is_current},
};

/// How often to commit while indexing. Uncommitted work is lost when the client stops the server.
const COMMIT_INTERVAL: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// This process's state for the index of one set of roots: the latest snapshot and the updater
/// thread.
#[derive(Default)]
pub struct IndexManager {
    folder: PathBuf,
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    updater: Mutex<Option<JoinHandle<Result<()>>>>,
    /// The number of files that the updater has processed, for progress reports.
    files_read: AtomicUsize,
    /// Whether the updater has made its last commit, and is only waiting for segment merges.
    is_merging: AtomicBool,
}

impl IndexManager {
    pub fn of(documents: &Documents, config: &Config, context: &Context) -> Arc<Self> {
        static MANAGERS: Mutex<BTreeMap<PathBuf, Arc<IndexManager>>> = Mutex::new(BTreeMap::new());
        // The key includes the limits, so that raising one builds a new index, which retries the
        // files that were skipped.
        let key = json!([
            index::FORMAT_VERSION,
            format!("{:?}", documents.roots),
            config.max_file_size,
            config.file_seconds
        ]);
        let folder = context.data_dir().join(format!("index-{}", digest(&key)));
        MANAGERS
            .lock()
            .entry(folder.clone())
            .or_insert_with(|| {
                Arc::new(Self {
                    folder,
                    ..Self::default()
                })
            })
            .clone()
    }

    /// Updates the index, and returns a snapshot once it covers all of `documents`. If
    /// `wait_seconds` runs out first, this returns what has been indexed so far. After waiting for
    /// an update to finish, it scans the roots again and replaces `documents`.
    pub fn catch_up(
        self: &Arc<Self>,
        documents: &mut Documents,
        config: &Config,
        context: &Context,
    ) -> Result<Option<Arc<Snapshot>>> {
        let (started, mut progress) = (Instant::now(), None);
        let may_wait =
            || started.elapsed().as_secs_f64() < config.wait_seconds && !context.is_cancelled();
        // Repeat, because an updater that was already running may have missed the latest change.
        // Limit the attempts, because a file that changes constantly would keep the loop going.
        for _ in 0..3 {
            let snapshot = self.snapshot();
            let pending = snapshot.as_ref().map_or(documents.files.len(), |snapshot| {
                changes(&snapshot.manifest, documents).count()
            });
            if pending == 0 {
                return Ok(snapshot);
            }
            self.start_updater(config, context)?;
            let (read_before, total, last_report) =
                progress.get_or_insert((self.files_read.load(Relaxed), pending, None::<Instant>));
            while self.is_updating() && may_wait() {
                if last_report.is_none_or(|last_report| last_report.elapsed() > REPORT_INTERVAL) {
                    context.progress(
                        (self.files_read.load(Relaxed) - *read_before).min(*total) as f64,
                        Some(*total as f64),
                        "Indexing documents",
                    );
                    *last_report = Some(Instant::now());
                }
                thread::sleep(POLL_INTERVAL);
            }
            if !may_wait() {
                break;
            }
            *documents = Documents::scan(config)?;
        }
        Ok(self.snapshot())
    }

    /// Invalidates the index so that it is rebuilt. This is for an index that opened successfully
    /// but failed later.
    pub fn discard(&self) {
        index::discard(&self.folder);
    }

    fn snapshot(&self) -> Option<Arc<Snapshot>> {
        let mut cached = self.snapshot.lock();
        *cached = Snapshot::open(&self.folder, cached.take()).ok();
        cached.clone()
    }

    fn is_updating(&self) -> bool {
        !self.is_merging.load(Relaxed)
            && self
                .updater
                .lock()
                .as_ref()
                .is_some_and(|updater| !updater.is_finished())
    }

    /// Starts the updater thread, unless one is already indexing. If the previous updater failed,
    /// this discards the index and returns that error instead.
    fn start_updater(self: &Arc<Self>, config: &Config, context: &Context) -> Result<()> {
        let mut updater = self.updater.lock();
        if let Some(finished) = updater.take_if(|updater| updater.is_finished()) {
            finished
                .join()
                .unwrap_or_else(|_| Err(anyhow!("it panicked")))
                .map_err(|error| {
                    self.discard();
                    error.context("The documents cannot be indexed")
                })?;
        }
        // An updater that is only merging segments is left to finish. The new one waits for it to
        // release the index lock.
        if self.is_merging.swap(false, Relaxed) || updater.is_none() {
            let (manager, config, context) = (self.clone(), config.clone(), context.clone());
            *updater = Some(thread::spawn(move || manager.update(&config, &context)));
        }
        Ok(())
    }

    fn update(&self, config: &Config, context: &Context) -> Result<()> {
        let mut writer = Writer::open(&self.folder)?;
        // Scan only after taking the lock, because another process may have held it for a long
        // time.
        let documents = Documents::scan(config)?;
        let mut changed: Vec<String> = changes(&writer.manifest, &documents).cloned().collect();
        // Index small files first, so that a partial answer covers as many files as possible.
        changed.sort_by_key(|path| documents.files.get(path).map(|stamp| stamp.size));
        let mut last_commit = Instant::now();
        for path in &changed {
            match documents
                .files
                .get(path)
                .map(|&stamp| (stamp, extract::read(path, stamp, config, context)))
            {
                None => writer.remove(path),
                Some((stamp, Ok(text))) => writer.add(path, stamp, Ok(text))?,
                Some((stamp, Err(IsolationError::Failed(reason)))) => {
                    writer.add(path, stamp, Err(reason))?
                }
                Some((_, Err(unavailable))) => bail!("{path}: {unavailable}"),
            }
            self.files_read.fetch_add(1, Relaxed);
            // Each commit writes the whole manifest, so commit less often as the manifest grows.
            if last_commit.elapsed()
                > COMMIT_INTERVAL + Duration::from_micros(100) * writer.manifest.len() as u32
            {
                writer.commit()?;
                last_commit = Instant::now();
            }
        }
        writer.commit()?;
        self.is_merging.store(true, Relaxed);
        writer.close()
    }
}

/// Returns the files that were added, changed or deleted since they were last indexed.
fn changes<'a>(
    manifest: &'a Manifest,
    documents: &'a Documents,
) -> impl Iterator<Item = &'a String> {
    let gone = manifest
        .keys()
        .filter(|path| !documents.files.contains_key(*path));
    unindexed(manifest, documents).chain(gone)
}

/// Returns the files whose current version is not in the index.
pub fn unindexed<'a>(
    manifest: &'a Manifest,
    documents: &'a Documents,
) -> impl Iterator<Item = &'a String> {
    documents
        .files
        .iter()
        .filter(|(path, stamp)| !is_current(manifest, path, stamp))
        .map(|(path, _)| path)
}
