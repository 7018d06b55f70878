//! The file in which `zmcp secret` keeps the user's secrets.
//!
//! Its format is `{"version": 1, "secrets": {"NAME": "value"}}`. Users' data is in it, so every
//! later release must read this version.

use std::{
    collections::BTreeMap,
    fmt, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use zmcp_common::{
    os,
    problem::{Flaw, Problem},
    text,
};

const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct SecretStore {
    /// The file has a folder to itself, so that hiding the folder also hides a half-written copy.
    folder: PathBuf,
}

/// The stored values by name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredSecrets(pub BTreeMap<String, String>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    version: u64,
    secrets: StoredSecrets,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

impl SecretStore {
    pub(super) fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join("secrets.json")
    }

    /// The folder that holds OAuth tokens, in a file for each server.
    pub fn tokens(&self) -> PathBuf {
        self.folder.join("oauth")
    }

    /// A store that does not exist is empty.
    pub fn read(&self) -> Result<StoredSecrets, Problem> {
        let file = self.file();
        match fs::read(&file) {
            Ok(bytes) => parse(&bytes).map_err(|flaw| flaw.in_file(file)),
            // Nothing can be stored under a folder that is not there or that cannot be entered.
            Err(error) if error.kind() == io::ErrorKind::NotFound || !self.folder.is_dir() => {
                Ok(StoredSecrets::default())
            }
            Err(error) => Err(Problem::new(
                file,
                format!("cannot read the stored secrets: {error}"),
            )),
        }
    }

    /// Returns a problem if the file has become readable by other users, as after a careless restore.
    pub fn exposure(&self) -> Option<Problem> {
        let is_shared = |path: &Path| path.metadata().is_ok_and(|of| os::is_open_to_others(&of));
        (is_shared(&self.folder) && is_shared(&self.file())).then(|| {
            Problem::new(
                self.file(),
                "other users can read the stored secrets; run `chmod 600` on this file",
            )
        })
    }

    /// Reads the secrets, changes them and replaces the file, all under a lock. A file that cannot
    /// be read is left as it is.
    pub fn change<T>(&self, change: impl FnOnce(&mut StoredSecrets) -> T) -> Result<T, Problem> {
        let failed = |error| Problem::new(self.file(), format!("cannot save it: {error}"));
        os::create_private_dir(&self.folder).map_err(failed)?;
        // Not the folder itself, which a plugin may be able to list, and so to lock.
        let lock = os::append_privately(&self.folder.join(".lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut secrets = self.read()?;
        let outcome = change(&mut secrets);
        self.save(secrets).map_err(failed)?;
        Ok(outcome)
    }

    fn save(&self, secrets: StoredSecrets) -> io::Result<()> {
        // If the file is a link, it stays one.
        let file = os::real_path(&self.file());
        // Only its owner can read a temporary file.
        let mut next = NamedTempFile::new_in(&self.folder)?;
        let contents = Contents {
            version: VERSION,
            secrets,
        };
        writeln!(next, "{}", serde_json::to_string_pretty(&contents)?)?;
        next.as_file().sync_all()?;
        next.persist(file)?;
        Ok(())
    }
}

fn parse(bytes: &[u8]) -> Result<StoredSecrets, Flaw> {
    let json = text::decode(bytes).ok_or_else(|| Flaw::new(None, text::NOT_TEXT))?;
    // serde_json's own message may quote a value.
    let damaged = |error: serde_json::Error| {
        Flaw::new(
            error.line(),
            "the stored secrets are damaged; repair the file, or remove it and set them again",
        )
    };
    match serde_json::from_str(&json).map_err(damaged)? {
        Versioned { version: VERSION } => {
            let contents: Contents = serde_json::from_str(&json).map_err(damaged)?;
            Ok(contents.secrets)
        }
        Versioned { version } => Err(Flaw::new(
            None,
            format!(
                "the stored secrets have format version {version}, but this zmcp reads version {VERSION}; upgrade zmcp"
            ),
        )),
    }
}

impl fmt::Debug for StoredSecrets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn what_is_saved_is_read_back(secrets in btree_map("[A-Z_]{1,8}", any::<String>(), 0..4)) {
            let secrets = StoredSecrets(secrets);
            let saved = serde_json::to_vec(&Contents { version: VERSION, secrets: secrets.clone() });
            prop_assert_eq!(parse(&saved.unwrap()), Ok(secrets));
        }

        #[test]
        fn an_error_never_quotes_a_value(cut in 0..60usize, extra in "[\\[\\]{}\",:a1]{1,3}") {
            let mut json = r#"{"version": 1, "secrets": {"A": "hunter22", "B": "hunter22"}}"#.to_owned();
            json.insert_str(cut, &extra);
            prop_assert!(parse(json.as_bytes()).err().is_none_or(|flaw| !flaw.message.contains("hunter")));
        }
    }
}
