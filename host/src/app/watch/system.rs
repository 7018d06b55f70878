//! Asks the operating system to report the changes in a set of folders.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
};

use notify::{
    ErrorKind, EventHandler, EventKindMask, RecommendedWatcher,
    RecursiveMode::{self, NonRecursive, Recursive},
    Watcher as _,
};
use same_file::Handle;

use super::Reach;

/// On Linux, a recursive watch takes one watch for each subfolder, even an ignored one. Elsewhere it is a
/// watch for each subfolder that does harm: Windows cannot rename a folder above one, and macOS allows only
/// a few hundred.
const WATCHES_TREES: bool = !cfg!(target_os = "linux");

pub struct SystemWatcher {
    watcher: RecommendedWatcher,
    /// The folders that have a watch of their own. None is inside one with a recursive watch.
    watched: HashMap<PathBuf, Watched>,
}

#[derive(PartialEq)]
struct Watched {
    mode: RecursiveMode,
    /// Which folder had the name. Only Windows needs this, since its watch stays with a renamed folder.
    identity: Option<Handle>,
}

impl SystemWatcher {
    pub fn new(on_event: impl EventHandler) -> notify::Result<Self> {
        // By default it also reports reads, and so would report our own scans.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = notify::Config::default().with_event_kinds(kinds);
        Ok(Self {
            watcher: RecommendedWatcher::new(on_event, config)?,
            watched: HashMap::new(),
        })
    }

    /// Watches a folder, or renews its watch, since another folder may have taken its name.
    pub fn watch(&mut self, folder: &Path, reach: Reach) -> notify::Result<()> {
        let is_tree = |path: &Path| {
            self.watched
                .get(path)
                .is_some_and(|own| own.mode == Recursive)
        };
        if WATCHES_TREES && folder.ancestors().skip(1).any(is_tree) {
            return Ok(());
        }
        let mode = match WATCHES_TREES && reach == Reach::ItselfAndEntries || is_tree(folder) {
            true => Recursive,
            false => NonRecursive,
        };
        let identity = cfg!(windows)
            .then(|| Handle::from_path(folder).ok())
            .flatten();
        let wanted = Watched { mode, identity };
        // macOS and Windows miss the events that happen while a watch is being renewed.
        if WATCHES_TREES && self.watched.get(folder) == Some(&wanted) {
            return Ok(());
        }
        if let Err(error) = self.watcher.watch(folder, mode) {
            if WATCHES_TREES {
                self.unwatch(folder);
            }
            return if has_nothing_to_serve(&error) {
                Ok(())
            } else {
                Err(error)
            };
        }
        let earlier = self.watched.insert(folder.to_owned(), wanted);
        if mode == Recursive && earlier.is_none_or(|earlier| earlier.mode != mode) {
            let inside = |path: &PathBuf, _: &mut _| path != folder && path.starts_with(folder);
            for (path, _) in self.watched.extract_if(inside) {
                let _ = self.watcher.unwatch(&path);
            }
        }
        Ok(())
    }

    /// Returns whether it had a watch of its own. If so, other folders may have shared that.
    pub fn unwatch(&mut self, folder: &Path) -> bool {
        let mode = self.watched.remove(folder).map(|own| own.mode);
        mode.is_some() && self.watcher.unwatch(folder).is_ok() || mode == Some(Recursive)
    }
}

fn has_nothing_to_serve(error: &notify::Error) -> bool {
    match &error.kind {
        ErrorKind::Io(error) => {
            [io::ErrorKind::NotFound, io::ErrorKind::PermissionDenied].contains(&error.kind())
        }
        other => matches!(other, ErrorKind::PathNotFound),
    }
}
