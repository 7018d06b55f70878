//! Edits `zmcp.toml`, and leaves its comments and its layout as they are.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use toml_edit::{DocumentMut, Item, Table, TableLike};
use zmcp_common::{os, text};
use zmcp_config::{Config, Overrides};

use crate::install::replace::{Backup, read_if_present, replace};

pub struct ConfigEdit {
    file: PathBuf,
    /// The file's contents when it was read, or `None` if it does not exist yet.
    original: Option<Vec<u8>>,
    /// In a file with nothing but comments, those would end up below the first table.
    heading: String,
    document: DocumentMut,
    is_changed: bool,
}

impl ConfigEdit {
    pub fn open(config: &Config) -> Result<Self> {
        let file = config.file.clone();
        let original =
            read_if_present(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let source =
            text::decode_lines(original.as_deref().unwrap_or_default()).context(text::NOT_TEXT)?;
        // The library's own message would quote a line, which may hold a secret.
        let mut document: DocumentMut =
            (source.parse()).map_err(|_| anyhow!("{} is not valid TOML", file.display()))?;
        let mut heading = String::new();
        if document.is_empty() && !source.trim().is_empty() {
            (heading, document) = (format!("{}\n\n", source.trim_end()), DocumentMut::new());
        }
        Ok(Self {
            file,
            original,
            heading,
            document,
            is_changed: false,
        })
    }

    /// Returns `[SECTION.NAME]` as it is written, if the file has it.
    pub fn get(&self, section: &str, name: &str) -> Option<&dyn TableLike> {
        self.document.get(section)?.get(name)?.as_table_like()
    }

    /// Sets a key of `[SECTION.NAME]`, and creates that table if need be.
    pub fn set(
        &mut self,
        section: &str,
        name: &str,
        key: &str,
        value: impl Into<toml_edit::Value>,
    ) {
        let mut parent = Table::new();
        parent.set_implicit(true);
        let tables = self.document.entry(section).or_insert(Item::Table(parent));
        if tables.get(name).is_none() {
            let is_inline = tables.is_inline_table();
            tables[name] = if is_inline {
                toml_edit::value(toml_edit::InlineTable::new())
            } else {
                toml_edit::table()
            };
        }
        assign(&mut tables[name][key], value.into());
        self.is_changed = true;
    }

    /// Sets a member of the table `key` in `[SECTION.NAME]`, and keeps its other members.
    pub fn set_member(
        &mut self,
        section: &str,
        name: &str,
        key: &str,
        member: &str,
        value: String,
    ) {
        if self
            .get(section, name)
            .is_none_or(|table| !table.contains_key(key))
        {
            self.set(section, name, key, toml_edit::InlineTable::new());
        }
        assign(&mut self.document[section][name][key][member], value.into());
        self.is_changed = true;
    }

    /// Replaces the first item of the list `key`, which `[SECTION.NAME]` must have.
    pub fn set_first(&mut self, section: &str, name: &str, key: &str, value: String) {
        assign(&mut self.document[section][name][key][0], value.into());
        self.is_changed = true;
    }

    /// Removes a key of `[SECTION.NAME]`, and that table too if the key was all that it had.
    pub fn unset(&mut self, section: &str, name: &str, key: &str) {
        match self
            .get(section, name)
            .filter(|table| table.contains_key(key))
        {
            Some(table) if table.len() == 1 => self.remove(section, name),
            Some(_) => {
                let table = self.document[section][name].as_table_like_mut();
                self.is_changed |= table.and_then(|table| table.remove(key)).is_some();
            }
            None => {}
        }
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    pub fn remove(&mut self, section: &str, name: &str) {
        let tables = self
            .document
            .get_mut(section)
            .and_then(Item::as_table_like_mut);
        let removed = tables.and_then(|tables| tables.remove(name));
        // The comments above a table may be about the whole file, unless they touch it.
        let above = (removed.as_ref().and_then(Item::as_table))
            .and_then(|table| table.decor().prefix()?.as_str());
        if let Some((apart, _)) = above
            .and_then(|above| above.rsplit_once("\n\n"))
            .filter(|(apart, _)| apart.contains('#'))
        {
            self.heading += &format!("{}\n\n", apart.trim());
        }
        self.is_changed = true;
    }

    /// Returns the config that saving the file would give. Fails if that has a mistake.
    pub fn preview(&self, config: &Config, overrides: &Overrides) -> Result<Config> {
        config.with_text(overrides, &self.text())
    }

    pub fn save(self) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let mut text = self.text();
        if self
            .original
            .as_ref()
            .is_some_and(|bytes| bytes.contains(&b'\r'))
        {
            text = text.replace('\n', "\r\n");
        }
        // Keeps two commands from each finding the file unchanged.
        let folder = self
            .file
            .parent()
            .and_then(|folder| os::folder_lock(folder).ok());
        let _lock = folder.inspect(|folder| _ = folder.lock());
        let saved = replace(
            &self.file,
            self.original.as_deref(),
            text.as_bytes(),
            Backup::None,
        );
        let saved = saved.with_context(|| format!("cannot save {}", self.file.display()))?;
        ensure!(
            saved.is_some(),
            "{} was changed in the meantime, so it was left as it is; try again",
            self.file.display()
        );
        Ok(())
    }

    fn text(&self) -> String {
        let body = self.document.to_string();
        // A running server takes a file with no table for one that is half written.
        let has_table = body
            .lines()
            .any(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
        let body = if self.heading.is_empty() {
            &body
        } else {
            body.trim_start()
        };
        format!(
            "{}{body}{}",
            self.heading,
            if has_table { "" } else { "[server]\n" }
        )
    }
}

/// Keeps the comments and the spaces around the old value.
fn assign(item: &mut Item, mut value: toml_edit::Value) {
    item.as_value()
        .inspect(|old| *value.decor_mut() = old.decor().clone());
    *item = Item::Value(value);
}
