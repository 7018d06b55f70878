//! The file that holds the tokens for one server.
//!
//! Users' data is in it, so every later release must read version 1. That is why it has types of its
//! own, and not rmcp's.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow, ensure};
use rmcp::transport::auth::StoredCredentials;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use url::Url;
use zmcp_common::{digest, os};

const VERSION: u64 = 1;

#[derive(Clone)]
pub struct TokenFile(PathBuf);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    version: u64,
    /// The authorization server that issued them.
    pub issuer: Option<String>,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In seconds since 1970.
    expires_at: Option<u64>,
    /// The scopes for the next sign-in: those granted, and those that the server has asked for since.
    pub scopes: BTreeSet<String>,
}

impl TokenFile {
    /// A token is good for one server only, so its file is named after the whole URL.
    pub fn new(folder: &Path, url: &Url) -> Self {
        Self(folder.join(digest(url.as_str().as_bytes()) + ".json"))
    }

    pub fn fingerprint(&self) -> Option<os::Fingerprint> {
        os::Fingerprint::at(&self.0)
    }

    /// Blocks.
    pub fn read(&self) -> Result<Option<Tokens>> {
        let json = match fs::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => json.with_context(|| format!("cannot read {}", self.0.display()))?,
        };
        // serde_json's own message may quote a token.
        let damaged = |_| {
            anyhow!(
                "{} is damaged; remove it, and sign in again",
                self.0.display()
            )
        };
        let contents: Value = serde_json::from_slice(&json).map_err(damaged)?;
        ensure!(
            contents["version"].as_u64() <= Some(VERSION),
            "{} is from a newer zmcp; upgrade zmcp",
            self.0.display()
        );
        serde_json::from_value(contents).map_err(damaged)
    }

    /// Waits for the lock that every process takes to change the file. A refresh token may work only
    /// once, so two must never refresh together. Blocks.
    pub fn lock(&self) -> io::Result<File> {
        os::create_private_dir(self.folder())?;
        let lock = os::append_privately(&self.0.with_extension("lock"))?;
        lock.lock().map(|()| lock)
    }

    /// The caller must hold the lock. Blocks.
    pub fn write(&self, tokens: &Tokens) -> Result<()> {
        let write = || -> io::Result<()> {
            // Only its owner can read a temporary file.
            let mut next = NamedTempFile::new_in(self.folder())?;
            writeln!(next, "{}", serde_json::to_string_pretty(tokens)?)?;
            next.as_file().sync_all()?;
            next.persist(&self.0)?;
            Ok(())
        };
        write().with_context(|| format!("cannot save {}", self.0.display()))
    }

    /// Returns whether there was a file. Blocks.
    pub fn remove(&self) -> io::Result<bool> {
        if !self.0.exists() {
            return Ok(false);
        }
        let _lock = self.lock()?;
        fs::remove_file(&self.0).map(|()| true)
    }

    fn folder(&self) -> &Path {
        self.0.parent().expect("the file is in a folder")
    }
}

impl Tokens {
    pub fn from_credentials(
        credentials: StoredCredentials,
        client_secret: Option<String>,
    ) -> Option<Self> {
        // The response serializes as RFC 6749 has it.
        let response = json!(credentials.token_response?);
        let text = |key| response[key].as_str().map(str::to_owned);
        Some(Self {
            version: VERSION,
            issuer: credentials.issuer,
            client_id: credentials.client_id,
            client_secret,
            access_token: text("access_token")?,
            refresh_token: text("refresh_token"),
            expires_at: (response["expires_in"].as_u64())
                .map(|lifetime| now().saturating_add(lifetime)),
            scopes: credentials.granted_scopes.into_iter().collect(),
        })
    }

    pub fn to_credentials(&self) -> StoredCredentials {
        let response = json!({
            "access_token": self.access_token,
            "token_type": "Bearer",
            "refresh_token": self.refresh_token,
        });
        let (response, scopes) = (
            serde_json::from_value(response).ok(),
            self.scopes.iter().cloned(),
        );
        StoredCredentials::new(self.client_id.clone(), response, scopes.collect(), None)
            .with_issuer(self.issuer.clone())
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= now())
    }
}

fn now() -> u64 {
    (SystemTime::now().duration_since(UNIX_EPOCH)).map_or(0, |time| time.as_secs())
}
