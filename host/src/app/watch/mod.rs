//! Tells a source when to scan again.
//!
//! Each scan names the folders that it reads, so nothing hidden or ignored uses up the system's
//! watches. If they still run out, the source is polled instead.

mod system;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use notify::{Event, EventKind, event::ModifyKind};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use zmcp_common::os;

use self::system::SystemWatcher;

/// The debounce time. Saving a file causes a burst of events, which ends after this much quiet.
const DEBOUNCE_TIME: Duration = Duration::from_millis(40);
/// The longest that debouncing can delay a scan.
const MAX_DEBOUNCE_TIME: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A program that has not written to its open file for this long has stalled, or will never close it.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// With more changed paths than this, one new scan is cheaper than looking at each.
const MAX_CHANGED_PATHS: usize = 1000;

/// The one system watcher that all sources share: a user may have only so many.
pub struct Watcher {
    system: Mutex<notify::Result<SystemWatcher>>,
    interests: Arc<Mutex<Vec<Arc<Interest>>>>,
    has_warned: Once,
}

/// One source's handle to the shared [`Watcher`].
#[derive(Clone)]
pub struct Watch {
    watcher: Arc<Watcher>,
    interest: Arc<Interest>,
}

#[derive(Default)]
struct Interest {
    state: Mutex<State>,
    touched: Notify,
}

#[derive(Default)]
struct State {
    paths: HashMap<PathBuf, Reach>,
    /// The previous scan's paths, which stay in effect while a new scan runs.
    earlier_paths: HashMap<PathBuf, Reach>,
    /// The folders watched for this source. During a scan, this includes the previous scan's.
    folders: HashMap<PathBuf, Reach>,
    /// The watched folders that the current scan has not asked for yet.
    unconfirmed_folders: HashSet<PathBuf>,
    /// What has happened since [`Watch::changed`] last returned.
    changes: Option<Changes>,
    must_poll: bool,
    /// How long the last scan took. [`Watch::changed`] pauses for this long, and resets it.
    last_scan: Duration,
    /// When a program last wrote to a watched file, until it closes that file.
    unfinished_write: Option<Instant>,
}

pub enum Changes {
    /// Only these entries of watched folders have changed, and none of them is watched itself.
    Entries(HashSet<PathBuf>),
    /// Anything may have changed.
    Unknown,
}

impl Changes {
    /// Whether any of the changed paths may be one that `matters`.
    pub fn any(&self, matters: impl Fn(&Path) -> bool) -> bool {
        match self {
            Self::Entries(paths) => paths.iter().any(|path| matters(path)),
            Self::Unknown => true,
        }
    }
}

/// Which events at a path concern a source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Itself,
    ItselfAndEntries,
}

impl Watcher {
    pub fn new() -> Arc<Self> {
        let interests = Arc::<Mutex<Vec<Arc<Interest>>>>::default();
        let all = interests.clone();
        let on_event = move |event: notify::Result<Event>| {
            // If events were lost, anything may have changed.
            let event = event.ok().filter(|event| !event.need_rescan());
            for interest in all.lock().iter() {
                match &event {
                    Some(event) => event
                        .paths
                        .iter()
                        .for_each(|path| interest.record_event(event.kind, Some(path))),
                    None => interest.record_event(EventKind::Any, None),
                }
            }
        };
        Arc::new(Self {
            system: Mutex::new(SystemWatcher::new(on_event)),
            interests,
            has_warned: Once::new(),
        })
    }

    pub fn watch(self: &Arc<Self>) -> Watch {
        let interest = Arc::<Interest>::default();
        self.interests.lock().push(interest.clone());
        Watch {
            watcher: self.clone(),
            interest,
        }
    }

    /// Stops watching those of these folders that no source needs any more.
    fn release(&self, mut folders: HashSet<PathBuf>) {
        if folders.is_empty() {
            return;
        }
        let Ok(system) = &mut *self.system.lock() else {
            return;
        };
        let interests = self.interests.lock().clone();
        let mut needed = HashMap::new();
        for interest in interests {
            let own = &interest.state.lock().folders;
            (own.iter()).for_each(|(folder, &reach)| widen(&mut needed, folder, reach));
        }
        folders.retain(|folder| !needed.contains_key(folder) && system.unwatch(folder));
        // A needed folder may have been inside a released one or, after a rename, have shared its watch.
        if !folders.is_empty() {
            for (folder, reach) in BTreeMap::from_iter(needed) {
                let _ = system.watch(&folder, reach);
            }
        }
    }
}

fn widen(reaches: &mut HashMap<PathBuf, Reach>, path: &Path, reach: Reach) {
    let noted = reaches.entry(path.to_owned()).or_insert(reach);
    *noted = reach.max(*noted);
}

impl Interest {
    /// Records an event if it concerns this source. With no path, anything may have changed.
    fn record_event(&self, kind: EventKind, path: Option<&Path>) {
        let state = &mut *self.state.lock();
        let reach = |path| state.paths.get(path).max(state.earlier_paths.get(path));
        let entry = path.filter(|&path| reach(path).is_none());
        if entry
            .is_some_and(|entry| entry.parent().and_then(reach) != Some(&Reach::ItselfAndEntries))
        {
            return;
        }
        match kind {
            // Only Linux reports when the file is closed.
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                state.unfinished_write = Some(Instant::now())
            }
            EventKind::Modify(ModifyKind::Metadata(_)) => {}
            _ => state.unfinished_write = None,
        }
        // Closing a file changes nothing in it.
        if !kind.is_access() {
            self.add_change(state, entry);
        }
    }

    fn add_change(&self, state: &mut State, entry: Option<&Path>) {
        let changes = state
            .changes
            .get_or_insert(Changes::Entries(HashSet::new()));
        match (&mut *changes, entry) {
            (Changes::Entries(paths), Some(entry)) if paths.len() < MAX_CHANGED_PATHS => {
                _ = paths.insert(entry.to_owned())
            }
            _ => *changes = Changes::Unknown,
        }
        self.touched.notify_one();
    }
}

impl Watch {
    /// Runs `scan` on a blocking thread. The paths that it watches replace those of the last scan.
    pub fn scan<T: Send + 'static, S: FnOnce(&Self) -> T + Send + 'static>(
        &self,
        scan: S,
    ) -> impl Future<Output = T> + use<T, S> {
        let watch = self.clone();
        os::blocking(move || {
            let started = Instant::now();
            {
                let mut state = watch.interest.state.lock();
                (state.earlier_paths, state.must_poll) = (mem::take(&mut state.paths), false);
                state.unconfirmed_folders = state.folders.keys().cloned().collect();
            }
            let found = scan(&watch);
            let dropped = {
                let mut state = watch.interest.state.lock();
                (state.earlier_paths, state.last_scan) = (HashMap::new(), started.elapsed());
                let dropped = mem::take(&mut state.unconfirmed_folders);
                state.folders.retain(|folder, _| !dropped.contains(folder));
                dropped
            };
            watch.watcher.release(dropped);
            found
        })
    }

    /// Watches the entries of a folder, whose path must be canonical.
    pub fn folder(&self, folder: &Path) {
        self.add(folder, Reach::ItselfAndEntries);
    }

    /// Watches for a path being created, changed or removed, and does the same for each symlink on
    /// the way to its target. The path need not exist.
    pub fn place(&self, path: &Path) {
        let mut path = path.to_owned();
        for _ in 0..os::MAX_LINKS {
            self.name(&path);
            let outermost_link = (path.ancestors())
                .filter_map(|step| Some((step, step.read_link().ok()?)))
                .last();
            let Some((link, target)) = outermost_link else {
                return;
            };
            self.name(link);
            let mut next = link.with_file_name("").join(target);
            next.extend(path.strip_prefix(link).unwrap_or(&path));
            path = next;
        }
    }

    fn name(&self, path: &Path) {
        let reachable = || {
            let real =
                |step: &Path| Some(os::canonical(step.parent()?).ok()?.join(step.file_name()?));
            path.ancestors().find_map(real)
        };
        let Some(step) = reachable() else { return };
        self.note(&step, Reach::Itself);
        self.add(step.parent().unwrap_or(&step), Reach::Itself);
        // No event tells of a missing folder that was made before this watch began.
        if step != path && reachable() != Some(step) {
            self.touch();
        }
    }

    /// Watches the folder or the file that a path leads to, through any links.
    pub fn path(&self, path: &Path) {
        let real = os::canonical(path).ok();
        if real.as_deref() != Some(path) || !path.is_dir() {
            self.place(path);
        }
        if let Some(folder) = real.filter(|real| real.is_dir()) {
            self.folder(&folder);
        }
    }

    /// For a watch of one file: whether a program is in the middle of writing it.
    pub fn is_being_written(&self) -> bool {
        let unfinished_write = self.interest.state.lock().unfinished_write;
        unfinished_write.is_some_and(|last| last.elapsed() < LONGEST_PAUSE)
    }

    /// Whether a program that wrote to the file still has it open, however long ago it wrote.
    pub fn is_open_for_writing(&self) -> bool {
        self.interest.state.lock().unfinished_write.is_some()
    }

    /// Triggers a new scan, as a change on disk would.
    pub fn touch(&self) {
        self.interest
            .add_change(&mut self.interest.state.lock(), None);
    }

    /// Returns once something may have changed and has settled.
    pub async fn changed(&self) -> Changes {
        let (must_poll, last_scan) = {
            let mut state = self.interest.state.lock();
            (state.must_poll, mem::take(&mut state.last_scan))
        };
        // A large folder that never stops changing gets at most half of one core.
        sleep(last_scan).await;
        let touched = || self.interest.touched.notified();
        loop {
            if !must_poll {
                touched().await;
            } else if timeout(POLL_INTERVAL + last_scan * 10, touched())
                .await
                .is_err()
            {
                return Changes::Unknown;
            }
            let burst = async { while timeout(DEBOUNCE_TIME, touched()).await.is_ok() {} };
            let _ = timeout(MAX_DEBOUNCE_TIME, burst).await;
            if let Some(changes) = self.interest.state.lock().changes.take() {
                // A folder that could not be watched may have changed too.
                return if must_poll { Changes::Unknown } else { changes };
            }
        }
    }

    fn note(&self, path: &Path, reach: Reach) {
        widen(&mut self.interest.state.lock().paths, path, reach);
    }

    fn add(&self, folder: &Path, reach: Reach) {
        self.note(folder, reach);
        {
            let mut state = self.interest.state.lock();
            state.unconfirmed_folders.remove(folder);
            widen(&mut state.folders, folder, reach);
        }
        let reason = match &mut *self.watcher.system.lock() {
            Ok(system) => match system.watch(folder, reach) {
                Ok(()) => return,
                Err(error) => notify::Error::new(error.kind).to_string(),
            },
            Err(error) => error.to_string(),
        };
        self.interest.state.lock().must_poll = true;
        self.watcher.has_warned.call_once(|| {
            tracing::warn!(
                "cannot watch every folder ({reason}), so changes take a few seconds to show; \
                 on Linux, raise fs.inotify.max_user_watches or max_user_instances"
            );
        });
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn a_folder_that_is_made_just_before_its_watch_begins_is_a_change() {
        let root = tempfile::tempdir().unwrap();
        let watch = Watcher::new().watch();
        thread::scope(|scope| {
            // This stops `place` between its look at the disk and its call to the system.
            let _system = watch.watcher.system.lock();
            scope.spawn(|| watch.place(&root.path().join("new/file")));
            while watch.interest.state.lock().folders.is_empty() {
                thread::yield_now();
            }
            fs::create_dir(root.path().join("new")).unwrap();
        });
        assert!(watch.interest.state.lock().changes.is_some());
    }
}
