//! Searches and reads the user's own documents, offline.

mod budget;
mod documents;
mod extract;
mod index;
mod search;
mod slurp;
#[cfg(test)]
mod tests;
mod update;
mod words;

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use zmcp_plugin_api::{Context, Setting, Settings, plugin, tool};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    roots: Vec<PathBuf>,
    /// The tokens that one result may take.
    #[schemars(range(min = 100))]
    max_content: usize,
    /// In bytes.
    max_file_size: u64,
    /// How long one file may take to be read.
    #[schemars(range(min = 0, max = 3600))]
    file_seconds: f64,
    /// How long a call waits for indexing, or reads one file after another.
    #[schemars(range(min = 0, max = 3600))]
    wait_seconds: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            roots: Vec::new(),
            max_content: 3000,
            max_file_size: 100 << 20,
            file_seconds: 30.0,
            wait_seconds: 20.0,
        }
    }
}

/// Searches the user's documents. Gives the best passages first, each with its file and its page,
/// slide, sheet or heading, which you should cite.
#[tool(read_only, open_world = false)]
fn knowledge_search(
    /// Words that the passage is likely to have.
    query: String,
    /// Leave out this many of the best passages, to see more.
    #[arg(default)]
    #[schemars(range(max = 10_000))]
    skip: usize,
    context: &Context,
) -> Result<String> {
    search::run(&query, skip, &context.settings()?, context)
}

/// Reads the whole text of the user's documents. A long text comes in parts.
#[tool(read_only, open_world = false)]
fn knowledge_slurp(
    /// A file or a folder, or several separated by `;`. Each is as a search gave it, or relative to
    /// the document folders, so `.` is all of them.
    path: String,
    /// To continue, the cursor given at the end of the previous part.
    cursor: Option<String>,
    context: &Context,
) -> Result<String> {
    slurp::read_page(
        &path,
        cursor.as_deref().filter(|cursor| !cursor.is_empty()),
        &context.settings()?,
        context,
    )
}

plugin!(
    tools = [knowledge_search, knowledge_slurp],
    isolated = [extract::extract],
    // The parsers warn of every oddity in a document, and quote it.
    logging = false,
    settings = Settings::of::<Config>()
        .with(
            Setting::named("roots")
                .readable()
                .env("MCP_KB_ROOT")
                .or_resources()
        )
        .with(Setting::named("max_content").env("MCP_KB_MAX_CONTENT")),
);
