//! Stores files for a model, under one root folder.

mod page;
mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use store::Store;
use zmcp_plugin_api::{Content, Context, Setting, Settings, plugin, tool};

/// The size limit for one result. This many bytes stay under 25,000 tokens for any text.
const PAGE_BYTES: usize = 20_000;

#[derive(Deserialize, JsonSchema)]
struct Config {
    root: PathBuf,
    /// In bytes, for each caller.
    #[serde(default = "one_gibibyte")]
    quota: u64,
}

fn one_gibibyte() -> u64 {
    1 << 30
}

fn open(context: &Context) -> Result<Store> {
    let Config { root, quota } = context.settings()?;
    Store::open(&root, context.caller(), quota)
        .with_context(|| format!("Cannot open the store in {}", root.display()))
}

/// Saves a text file in the store, where it lasts between conversations.
#[tool(destructive, open_world = false)]
fn file_write(
    /// Relative to the store, such as `notes/today.md`. Its folders are created.
    path: String,
    content: String,
    /// Replace the file if it exists.
    #[arg(default)]
    overwrite: bool,
    context: &Context,
) -> Result<String> {
    open(context)?
        .write(&path, content.as_bytes(), overwrite)
        .with_context(|| failure_context("write", &path))?;
    Ok(format!("Wrote {} bytes to {path}.", content.len()))
}

/// Reads a text file from the store. A long one comes in parts.
#[tool(read_only, open_world = false)]
fn file_read(
    /// Relative to the store.
    path: String,
    /// To continue, the offset given at the end of the previous part.
    #[arg(default)]
    offset: u64,
    context: &Context,
) -> Result<Vec<Content>> {
    let (text, next) = open(context)?
        .open_file(&path)
        .and_then(|file| page::read(file, offset))
        .with_context(|| failure_context("read", &path))?;
    let more = next.map(|next| {
        format!("[There is more. To read on, call file_read again with offset = {next}.]")
    });
    Ok([text].into_iter().chain(more).map(Content::text).collect())
}

/// Lists the files in the store, in all its folders, with their sizes.
#[tool(read_only, open_world = false)]
fn file_list(
    /// Only those in this folder.
    #[arg(default)]
    path: String,
    /// To continue, the offset given at the end of the previous part.
    #[arg(default)]
    offset: usize,
    context: &Context,
) -> Result<String> {
    let entries = open(context)?
        .list(&path)
        .with_context(|| failure_context("list", &path))?;
    let mut text = String::new();
    for (index, entry) in entries.iter().enumerate().skip(offset) {
        if text.len() > PAGE_BYTES {
            return Ok(text
                + &format!(
                    "[There are {} more. To see them, call file_list again with offset = {index}.]",
                    entries.len() - index
                ));
        }
        text += &format!("{entry}\n");
    }
    Ok(if text.is_empty() {
        format!(
            "There are no {}files.",
            if offset > 0 { "more " } else { "" }
        )
    } else {
        text
    })
}

/// Deletes a file, or an empty folder, from the store.
#[tool(destructive, open_world = false)]
fn file_delete(
    /// Relative to the store.
    path: String,
    context: &Context,
) -> Result<String> {
    open(context)?
        .delete(&path)
        .with_context(|| failure_context("delete", &path))?;
    Ok(format!("Deleted {path}."))
}

fn failure_context(verb: &str, path: &str) -> String {
    format!(
        "Cannot {verb} `{}`",
        path.chars().take(200).collect::<String>()
    )
}

plugin!(
    tools = [file_write, file_read, file_list, file_delete],
    settings = Settings::of::<Config>().with(
        Setting::named("root")
            .writable()
            .env("ZMCP_STORAGE_ROOT")
            .or_data_dir()
    ),
);
