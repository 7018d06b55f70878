//! Keeps each library's private copy and spec between runs, so that a start runs no plugin.
//!
//! An entry is two files, named after the library's path: the copy, and a record with a checksum.
//! If either fails a check, it is a cache miss. A third has the lists that the library made from its settings.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use zmcp_common::{
    digest,
    os::{self, Fingerprint},
};
use zmcp_plugin_api::wire::Spec;

use super::private_copy::{PrivateCopy, Staged};
use crate::plugins::Candidate;

#[derive(Serialize, Deserialize)]
struct Record {
    /// The zmcp version that wrote the record. Another version may read more fields from a spec.
    zmcp: String,
    path: PathBuf,
    source: Fingerprint,
    copy: Fingerprint,
    spec: Spec,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Blocks.
pub fn get(cache: &Path, candidate: &Candidate) -> Option<(PrivateCopy, Spec)> {
    let entry = entry(cache, &candidate.path);
    let record = read(&entry)
        .filter(|record| record.zmcp == VERSION && record.source == candidate.fingerprint)?;
    let library = PrivateCopy::open(&entry.with_extension("lib"))
        .ok()
        .filter(|_| !os::is_mounted_noexec(cache))?;
    (library.fingerprint().ok()? == record.copy).then_some((library, record.spec))
}

/// Blocks.
pub fn put(cache: &Path, candidate: &Candidate, staged: Staged, spec: &Spec) -> io::Result<()> {
    let entry = entry(cache, &candidate.path);
    os::create_private_dir(&root(cache))?;
    // Where a library is loaded by its name, this server keeps a copy that no other can replace.
    let spare = staged.path.with_extension("spare");
    if zmcp_sandbox::LOADS_UNNAMED_FILES {
        fs::rename(&staged.path, &spare)?;
    } else {
        fs::copy(&staged.path, &spare)?;
    }
    let copy = PrivateCopy::open(&spare)?;
    fs::rename(&spare, entry.with_extension("lib"))?;
    let record = serde_json::to_string(&Record {
        zmcp: VERSION.to_owned(),
        path: candidate.path.clone(),
        source: candidate.fingerprint,
        copy: copy.fingerprint()?,
        spec: spec.clone(),
    })?;
    fs::write(&spare, format!("{}\n{record}", digest(record.as_bytes())))?;
    fs::rename(&spare, entry.with_extension("record"))
}

/// Returns the lists that a library last made from its settings, if `key` is still the same. Blocks.
pub fn get_lists(cache: &Path, candidate: &Candidate, key: &str) -> Option<Spec> {
    let json = fs::read(entry(cache, &candidate.path).with_extension("lists")).ok()?;
    let (stored_key, spec): (String, Spec) = serde_json::from_slice(&json).ok()?;
    (stored_key == key).then_some(spec)
}

/// Blocks.
pub fn put_lists(cache: &Path, candidate: &Candidate, key: &str, spec: &Spec) -> io::Result<()> {
    let file = entry(cache, &candidate.path).with_extension("lists");
    os::write_privately(&file, &serde_json::to_vec(&(key, spec))?)
}

/// Blocks. Removes the entries whose libraries are gone. A server that still uses one holds its
/// copy open.
pub fn sweep(cache: &Path) -> io::Result<()> {
    for file in fs::read_dir(root(cache))?
        .flatten()
        .map(|entry| entry.path())
    {
        let is_needed = match read(&file) {
            Some(record) => record.path.exists(),
            // Keep a recent file without a record: another server may be between the renames in
            // `put`.
            None => (file.metadata().and_then(|metadata| metadata.modified()))
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() < 60)),
        };
        if !is_needed {
            // Remove the copy first, since the record is what identifies it as stale.
            let _ = fs::remove_file(file.with_extension("lib")).and(fs::remove_file(file));
        }
    }
    Ok(())
}

fn read(entry: &Path) -> Option<Record> {
    let text = fs::read_to_string(entry.with_extension("record")).ok()?;
    let (checksum, record) = text.split_once('\n')?;
    (checksum == digest(record.as_bytes())).then(|| serde_json::from_str(record).ok())?
}

fn root(cache: &Path) -> PathBuf {
    cache.join("libraries")
}

fn entry(cache: &Path, library: &Path) -> PathBuf {
    root(cache).join(digest(library.as_os_str().as_encoded_bytes()))
}
