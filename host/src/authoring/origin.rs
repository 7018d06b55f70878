//! Remembers where each plugin was added from, in `.origins` in its plugin folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use zmcp_common::{os, sha256};

use super::{Source, bundled};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Origin {
    format: u32,
    pub source: Source,
    pub commit: Option<String>,
    /// The checksum of the file that was added. The record says nothing about another file in its place.
    sha256: String,
}

impl Origin {
    /// Returns `None` for a file that was put in place by hand.
    pub fn of(name: &str, file: &Path) -> Option<Self> {
        let sha256 = sha256(&fs::read(file).ok()?);
        let record = fs::read(record_of(file))
            .ok()
            .and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        record
            .filter(|record| record.format == FORMAT && record.sha256 == sha256)
            .or_else(|| {
                bundled::has(name, &sha256).then(|| Self {
                    format: FORMAT,
                    source: Source::Bundled {
                        name: name.to_owned(),
                    },
                    commit: None,
                    sha256,
                })
            })
    }

    /// The record is private, since a URL may have a password.
    pub(super) fn record(
        file: &Path,
        contents: &[u8],
        source: &Source,
        commit: Option<&str>,
    ) -> Result<()> {
        let origin = Self {
            format: FORMAT,
            source: source.clone(),
            commit: commit.map(str::to_owned),
            sha256: sha256(contents),
        };
        let record = record_of(file);
        os::write_privately(&record, &serde_json::to_vec_pretty(&origin)?)
            .with_context(|| format!("cannot write {}", record.display()))
    }

    pub(super) fn forget(file: &Path) {
        let _ = fs::remove_file(record_of(file));
    }
}

fn record_of(file: &Path) -> PathBuf {
    let name = file.file_name().unwrap_or_default();
    file.with_file_name(".origins")
        .join(name)
        .with_added_extension("json")
}
