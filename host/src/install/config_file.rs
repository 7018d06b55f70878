//! Edits a client's config file, and leaves the rest of it as the user wrote it.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde_json::Value;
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
    root: CstRootNode,
}

impl ConfigFile {
    pub fn read(path: &Path, client: McpClient) -> Result<Self> {
        let original = read_if_present(path).context("cannot read it")?;
        let source =
            text::decode(original.as_deref().unwrap_or_default()).context(text::NOT_TEXT)?;
        // Any looser syntax is a typo that the client would not accept either.
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        let root = CstRootNode::parse(&source, &options)
            .map_err(|error| anyhow!("it is not valid JSON: {error}"))?;
        Ok(Self {
            client,
            original,
            root,
        })
    }

    pub fn entry(&self) -> Option<ServerEntry> {
        ServerEntry::read(&self.root.to_serde_value()?[self.client.key()][NAME])
    }

    /// Returns all of its servers, by name.
    pub fn servers(&self) -> Result<serde_json::Map<String, Value>> {
        ensure!(
            self.original.is_some(),
            "it does not exist; give the client's config with --file"
        );
        let root = self.root.to_serde_value().unwrap_or_default();
        // VS Code's own settings file has them one level down.
        let servers = [&root, &root["mcp"]].map(|within| within[self.client.key()].as_object());
        Ok(servers
            .into_iter()
            .flatten()
            .next()
            .cloned()
            .unwrap_or_default())
    }

    /// Writes zmcp's entry, keeping any keys that the client has added to it, such as tool
    /// approvals.
    fn set(&self, entry: &ServerEntry) -> Result<()> {
        let (key, fields) = (self.client.key(), entry.to_json(self.client));
        let servers = self
            .root
            .object_value_or_create()
            .context("it is not a JSON object")?
            .object_value_or_create(key);
        let own = servers
            .with_context(|| format!("its `{key}` is not an object"))?
            .object_value_or_set(NAME);
        let remote = ["url", "headers", "type"]
            .into_iter()
            .filter(|key| !fields.contains_key(*key));
        remote
            .filter_map(|key| own.get(key))
            .filter(|field| field.to_serde_value() != Some("stdio".into()))
            .for_each(|field| field.remove());
        fields.iter().for_each(|(key, value)| set(&own, key, value));
        // With duplicate keys, a client reads the last one, but the code above has edited the
        // first.
        ensure!(
            self.entry()
                .is_some_and(|read| read.to_json(self.client) == fields),
            "it has `{key}` or `{NAME}` twice"
        );
        Ok(())
    }

    /// Adds or updates zmcp's entry, which `make` builds from the existing one. A running client
    /// also writes this file, so if the file changes in the meantime, this retries with the new
    /// contents.
    pub fn update(
        path: &Path,
        client: McpClient,
        make: impl Fn(Option<ServerEntry>) -> ServerEntry,
    ) -> Result<(ServerEntry, SaveOutcome)> {
        for _ in 0..MAX_ATTEMPTS {
            let file = Self::read(path, client)?;
            let entry = make(file.entry());
            file.set(&entry)?;
            // Write no byte order mark, which would make Claude Desktop drop every server.
            let text = file.root.to_string();
            if let Some(saved) = replace(
                path,
                file.original.as_deref(),
                text.as_bytes(),
                Backup::Numbered,
            )? {
                return Ok((entry, saved));
            }
        }
        bail!("another program keeps changing it; quit the client, and try again")
    }
}

fn set(object: &CstObject, key: &str, value: &Value) {
    match (object.get(key), value, object.object_value(key)) {
        (Some(field), ..) if field.to_serde_value().as_ref() == Some(value) => {}
        (_, Value::Object(members), Some(within)) => members
            .iter()
            .for_each(|(key, value)| set(&within, key, value)),
        (Some(field), ..) => field.set_value(to_input(value)),
        (None, ..) => _ = object.append(key, to_input(value)),
    }
}

/// An entry holds only strings, and lists and objects of them.
fn to_input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members
                .iter()
                .map(|(key, value)| (key.clone(), to_input(value)))
                .collect(),
        ),
        text => CstInputValue::String(text.as_str().unwrap_or_default().to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, fs};

    use super::*;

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
            ConfigFile::update(&path, McpClient::Cursor, make).unwrap();
            let written: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            assert_eq!(
                [&written["theme"], &written["mcpServers"]["zmcp"]["command"]],
                ["dark", "zmcp"]
            );
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        }
    }
}
