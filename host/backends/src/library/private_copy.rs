//! A private copy of a plugin's library. Overwriting a loaded library crashes the process that
//! holds it, so no worker loads the user's file.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use zmcp_common::os::Fingerprint;

use super::inspect::inspect;
use crate::process::scratch::Scratch;

/// The file is held open, so on Linux it stays usable even if it is renamed or deleted.
pub struct PrivateCopy {
    file: File,
    fingerprint: Fingerprint,
    /// Keeps the file on disk, on systems that can load a library only by its path.
    _folder: Option<Arc<Scratch>>,
}

/// A new copy's temporary path, which is removed when this is dropped.
pub struct Staged {
    pub path: PathBuf,
    folder: Arc<Scratch>,
}

impl PrivateCopy {
    pub fn open(copy: &Path) -> io::Result<Self> {
        let file = File::open(copy)?;
        Ok(Self {
            fingerprint: Fingerprint::of(&file.metadata()?),
            file,
            _folder: None,
        })
    }

    /// Blocks. The error is the reason, with its fix.
    pub fn copy(
        source: &Path,
        expected: Fingerprint,
        cache: &Path,
    ) -> Result<(Self, Staged), String> {
        let mut source = File::open(source).map_err(|error| format!("cannot read it: {error}"))?;
        // Inspect the file before copying, since it may be large and not a plugin at all.
        inspect(&source, expected.size)?;
        let mut copy = || {
            let folder = Scratch::for_library(cache)?;
            let staged = Staged {
                // Windows would add `.dll` to a name with no extension.
                path: folder.path().join("library.lib"),
                folder: Arc::new(folder),
            };
            io::Seek::rewind(&mut source)?;
            io::copy(&mut source, &mut File::create_new(&staged.path)?)?;
            io::Result::Ok((
                Self {
                    _folder: (!zmcp_sandbox::LOADS_UNNAMED_FILES).then(|| staged.folder.clone()),
                    ..Self::open(&staged.path)?
                },
                staged,
                Fingerprint::of(&source.metadata()?),
            ))
        };
        match copy() {
            Ok((library, staged, afterwards)) if afterwards == expected => Ok((library, staged)),
            Ok(_) => Err("it changed while it was being read".to_owned()),
            Err(error) => Err(format!("cannot make a private copy of it: {error}")),
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Returns the file's current fingerprint, not the stored one.
    pub fn fingerprint(&self) -> io::Result<Fingerprint> {
        Ok(Fingerprint::of(&self.file.metadata()?))
    }

    pub fn is_intact(&self) -> bool {
        let is_reachable = || {
            zmcp_sandbox::library_path(&self.file)
                .and_then(std::fs::metadata)
                .is_ok_and(|named| !Fingerprint::of(&named).is_written_since(&self.fingerprint))
        };
        (zmcp_sandbox::LOADS_UNNAMED_FILES || is_reachable())
            && self
                .fingerprint()
                .is_ok_and(|now| !now.is_written_since(&self.fingerprint))
    }
}
