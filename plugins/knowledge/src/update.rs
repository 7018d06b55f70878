//! Brings the index into step with the documents, on a thread that outlives the call.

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

/// What is not committed is lost when the client ends the server.
const COMMIT_INTERVAL: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// One set of roots, as this process knows it.
#[derive(Default)]
pub struct Library {
    folder: PathBuf,
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    updater: Mutex<Option<JoinHandle<Result<()>>>>,
    /// The files that the updater has read.
    read: AtomicUsize,
    is_merging: AtomicBool,
}

impl Library {
    pub fn of(documents: &Documents, config: &Config, context: &Context) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<PathBuf, Arc<Library>>> = Mutex::new(BTreeMap::new());
        // With the limits, so that raising one has the skipped files tried again.
        let key = json!([
            index::FORMAT,
            format!("{:?}", documents.roots),
            config.max_file_size,
            config.file_seconds
        ]);
        let folder = context.data_dir().join(format!("index-{}", digest(&key)));
        ALL.lock()
            .entry(folder.clone())
            .or_insert_with(|| {
                Arc::new(Self {
                    folder,
                    ..Self::default()
                })
            })
            .clone()
    }

    /// Gives the index once it has all of `documents`, or as far as it has come when the time is up.
    /// Where it has to wait, `documents` are scanned again.
    pub fn catch_up(
        self: &Arc<Self>,
        documents: &mut Documents,
        config: &Config,
        context: &Context,
    ) -> Result<Option<Arc<Snapshot>>> {
        let (started, mut progress) = (Instant::now(), None);
        let may_wait =
            || started.elapsed().as_secs_f64() < config.wait_seconds && !context.is_cancelled();
        // One that is running may have missed the latest change. A file that never rests ends it too.
        for _ in 0..3 {
            let snapshot = self.snapshot();
            let behind = snapshot.as_ref().map_or(documents.files.len(), |snapshot| {
                changes(&snapshot.manifest, documents).count()
            });
            if behind == 0 {
                return Ok(snapshot);
            }
            self.start_updater(config, context)?;
            let (read_before, total, reported) =
                progress.get_or_insert((self.read.load(Relaxed), behind, None::<Instant>));
            while self.is_updating() && may_wait() {
                if reported.is_none_or(|reported| reported.elapsed() > REPORT_INTERVAL) {
                    context.progress(
                        (self.read.load(Relaxed) - *read_before).min(*total) as f64,
                        Some(*total as f64),
                        "Indexing documents",
                    );
                    *reported = Some(Instant::now());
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

    /// For an index that opened, and then failed.
    pub fn discard(&self) {
        index::discard(&self.folder);
    }

    fn snapshot(&self) -> Option<Arc<Snapshot>> {
        let mut known = self.snapshot.lock();
        *known = Snapshot::open(&self.folder, known.take()).ok();
        known.clone()
    }

    fn is_updating(&self) -> bool {
        !self.is_merging.load(Relaxed)
            && self
                .updater
                .lock()
                .as_ref()
                .is_some_and(|updater| !updater.is_finished())
    }

    /// Fails where the last one did.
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
        // One that is only merging is left to finish, and the next waits for its lock.
        if self.is_merging.swap(false, Relaxed) || updater.is_none() {
            let (library, config, context) = (self.clone(), config.clone(), context.clone());
            *updater = Some(thread::spawn(move || library.update(&config, &context)));
        }
        Ok(())
    }

    fn update(&self, config: &Config, context: &Context) -> Result<()> {
        let mut writer = Writer::open(&self.folder)?;
        // Only now, since another process may have held the lock for long.
        let documents = Documents::scan(config)?;
        let mut changed: Vec<String> = changes(&writer.manifest, &documents).cloned().collect();
        // The small ones first, so that a partial answer covers many.
        changed.sort_by_key(|path| documents.files.get(path).map(|stamp| stamp.size));
        let mut committed = Instant::now();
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
            self.read.fetch_add(1, Relaxed);
            // A commit writes the whole manifest, so a large one is written less often.
            if committed.elapsed()
                > COMMIT_INTERVAL + Duration::from_micros(100) * writer.manifest.len() as u32
            {
                writer.commit()?;
                committed = Instant::now();
            }
        }
        writer.commit()?;
        self.is_merging.store(true, Relaxed);
        writer.close()
    }
}

/// The files that are new, changed or gone.
fn changes<'a>(
    manifest: &'a Manifest,
    documents: &'a Documents,
) -> impl Iterator<Item = &'a String> {
    let gone = manifest
        .keys()
        .filter(|path| !documents.files.contains_key(*path));
    missing(manifest, documents).chain(gone)
}

pub fn missing<'a>(
    manifest: &'a Manifest,
    documents: &'a Documents,
) -> impl Iterator<Item = &'a String> {
    documents
        .files
        .iter()
        .filter(|(path, stamp)| !is_current(manifest, path, stamp))
        .map(|(path, _)| path)
}
