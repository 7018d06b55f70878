//! A client's config file, and zmcp's entry in it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use zmcp_common::text;

use super::{
    McpClient, NAME, ServerEntry,
    replace::{Backup, SaveOutcome, read_if_present, replace},
};

const MAX_ATTEMPTS: usize = 10;

pub struct ConfigFile {
    client: McpClient,
    /// The file's contents when it was read, or `None` if it does not exist yet.
    original: Option<Vec<u8>>,
    text: String,
    root: Value,
}

/// What [`ConfigFile::update`] did to a file, and what it found there.
pub struct Update {
    pub entry: ServerEntry,
    pub saved: SaveOutcome,
    /// What the entry replaces, if that is more than zmcp's own path and home.
    pub loss: Option<String>,
    /// The setting with which the user has turned the entry off.
    pub disabling_setting: Option<String>,
}

impl ConfigFile {
    pub fn read(path: &Path, client: McpClient) -> Result<Self> {
        let original = read_if_present(path).context("cannot read it")?;
        let text = text::decode(original.as_deref().unwrap_or_default()).context(text::NOT_TEXT)?;
        Ok(Self {
            client,
            root: client.syntax.read(&text)?.into(),
            text: text.into(),
            original,
        })
    }

    pub fn entry(&self) -> Option<ServerEntry> {
        ServerEntry::read(self.raw_entry(), self.client.shape)
    }

    fn raw_entry(&self) -> &Value {
        &self.root[self.client.key][NAME]
    }

    /// Returns all of its servers, by name.
    pub fn servers(&self) -> Result<Map<String, Value>> {
        ensure!(
            self.original.is_some(),
            "it does not exist; give the client's config with --file"
        );
        // VS Code's own settings file has them one level down.
        let servers = [&self.root, &self.root["mcp"]]
            .into_iter()
            .find_map(|within| within[self.client.key].as_object());
        Ok(servers.cloned().unwrap_or_default())
    }

    /// Returns the text of a file that has only this entry.
    pub fn with_only(entry: &ServerEntry, client: McpClient) -> Result<String> {
        let empty = Self {
            client,
            original: None,
            text: String::new(),
            root: Map::new().into(),
        };
        empty.with(entry)
    }

    /// Returns the file's text with this entry.
    fn with(&self, entry: &ServerEntry) -> Result<String> {
        let (client, key) = (self.client, self.client.key);
        (client.syntax.check(&self.text)).with_context(|| {
            format!("{client} cannot read it, and so starts none of its servers")
        })?;
        let mut root = self.root.as_object().cloned().unwrap_or_default();
        let servers = root.entry(key).or_insert(Value::Null);
        ensure!(
            servers.is_null() || servers.is_object(),
            "its `{key}` is not an object"
        );
        servers[NAME] = entry.written_over(&servers[NAME], client.shape);
        client.syntax.rewrite(&self.text, &root)
    }

    /// Adds or updates zmcp's entry, which `make` builds from the existing one. A running client
    /// also writes this file, so if the file changes in the meantime, this retries with the new
    /// contents.
    pub fn update(
        path: &Path,
        client: McpClient,
        make: impl Fn(Option<ServerEntry>) -> ServerEntry,
    ) -> Result<Update> {
        for _ in 0..MAX_ATTEMPTS {
            let file = Self::read(path, client)?;
            let entry = make(file.entry());
            // Write no byte order mark, which would make Claude Desktop drop every server.
            let text = file.with(&entry)?;
            if let Some(saved) = replace(
                path,
                file.original.as_deref(),
                text.as_bytes(),
                Backup::Numbered,
            )? {
                return Ok(Update {
                    loss: entry.loss_of(file.raw_entry(), client.shape),
                    disabling_setting: file.disabling_setting(),
                    entry,
                    saved,
                });
            }
        }
        bail!("another program keeps changing it; quit the client, and try again")
    }

    fn disabling_setting(&self) -> Option<String> {
        // Gemini CLI has these two lists.
        let list = |key| (self.root["mcp"][key].as_array()).filter(|names| !names.is_empty());
        let has_zmcp = |names: &Vec<Value>| names.iter().any(|name| name == NAME);
        if list("excluded").is_some_and(has_zmcp) {
            return Some(format!("`mcp.excluded` has \"{NAME}\""));
        }
        if list("allowed").is_some_and(|names| !has_zmcp(names)) {
            return Some(format!("`mcp.allowed` lacks \"{NAME}\""));
        }
        [("enabled", false), ("disabled", true)]
            .into_iter()
            .find(|(key, value)| self.raw_entry()[key] == *value)
            .map(|(key, value)| format!("`{key}` is {value}"))
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, fs};

    use super::*;
    use crate::install::CLIENTS;

    #[test]
    fn a_clients_save_between_the_read_and_the_write_is_kept() {
        for earlier in [None, Some("{}")] {
            let folder = tempfile::tempdir().unwrap();
            let (path, has_saved) = (folder.path().join("client.json"), Cell::new(false));
            earlier.inspect(|text| fs::write(&path, text).unwrap());
            let make = |_| {
                if !has_saved.replace(true) {
                    fs::write(&path, r#"{"theme":"dark"}"#).unwrap();
                }
                ServerEntry::new("zmcp".into(), None, "home".into(), None)
            };
            ConfigFile::update(&path, CLIENTS[0], make).unwrap();
            let written: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            assert_eq!(
                [&written["theme"], &written["mcpServers"]["zmcp"]["command"]],
                ["dark", "zmcp"]
            );
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        }
    }
}
