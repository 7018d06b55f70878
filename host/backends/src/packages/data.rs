//! The data that an npm package keeps among its own files, which must follow it to another version.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use zmcp_common::os;

/// The files that a package has written in one environment.
pub struct Data {
    /// The environment's files.
    pub root: PathBuf,
    /// Each one's path below `root`, and when it was written.
    files: Vec<(PathBuf, SystemTime)>,
}

impl Data {
    /// `own` is the package's folder below `root`. Blocks.
    pub fn find(root: PathBuf, own: &Path, installed: SystemTime) -> Self {
        let walk = ignore::WalkBuilder::new(root.join(own))
            .standard_filters(false)
            // What is there is code, and would take the place of the next version's dependencies.
            .filter_entry(|entry| entry.file_name() != "node_modules")
            .build();
        let files = walk.flatten().filter_map(|entry| {
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            let written = metadata.modified().ok().filter(|time| *time > installed)?;
            Some((entry.path().strip_prefix(&root).ok()?.to_owned(), written))
        });
        Self {
            files: files.collect(),
            root,
        }
    }

    /// Returns the one that was written to last.
    pub fn latest(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.filter(|data| !data.files.is_empty())
            .max_by_key(|data| data.files.iter().map(|(_, time)| *time).max())
    }

    /// Copies it into an environment in which nothing has run yet. Blocks.
    pub fn copy_to(&self, root: &Path, installed: SystemTime) -> io::Result<()> {
        for (relative, _) in &self.files {
            let copy = root.join(relative);
            // The package may have put a link on the way, to get a file that it cannot read itself.
            if let Ok(mut file) = os::open_inside(&self.root, relative)
                && !copy.exists()
            {
                fs::create_dir_all(copy.parent().unwrap_or(root))?;
                let mut copy = File::create_new(copy)?;
                io::copy(&mut file, &mut copy)?;
                // A file system's clock may lag, and the copy must count as data in its turn.
                copy.set_modified(installed + Duration::from_millis(1))?;
            }
        }
        Ok(())
    }
}
