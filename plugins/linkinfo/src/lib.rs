//! Reports where a link leads, and the title and description of the page there.

mod fetch;
mod page;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use fetch::LinkInfo;
use schemars::JsonSchema;
use serde::Deserialize;
use zmcp_plugin_api::{Context, Needs, Settings, is_public_address, plugin, tool};

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    allow_private: bool,
    #[schemars(range(min = 1, max = 3600))]
    timeout_seconds: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            allow_private: false,
            timeout_seconds: 10,
        }
    }
}

/// Follows a link, and gives its final URL, redirects, status, time, content type, title and
/// description.
#[tool(read_only, open_world)]
fn link_info(
    /// An http or https URL.
    url: String,
    context: &Context,
) -> Result<LinkInfo> {
    let Config {
        allow_private,
        timeout_seconds,
    } = context.settings()?;
    fetch::follow(&url, Duration::from_secs(timeout_seconds), move |address| {
        allow_private || is_public_address(address.ip())
    })
}

/// Cuts `text` to `limit` characters and marks the cut with `…`, so that no page can fill a model's
/// whole context.
fn truncate(text: &str, limit: usize) -> String {
    text.char_indices()
        .nth(limit)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

plugin!(
    tools = [link_info],
    // The HTTP client would log the URLs that it is given.
    logging = false,
    needs = Needs::new().network(),
    settings = Settings::of::<Config>()
);
