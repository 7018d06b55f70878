//! Registers zmcp with MCP clients.

mod clients;
mod config_file;
mod entry;
pub mod replace;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use zmcp_common::os;
use zmcp_config::Places;

pub use clients::McpClient;
pub use config_file::ConfigFile;
pub use entry::ServerEntry;
pub use replace::SaveOutcome;

/// The entry's key in every client's config.
pub const NAME: &str = "zmcp";

/// Finds the installed entries that serve a home other than `home`. Returns the config file and the
/// home of each.
pub fn entries_with_another_home(home: &Path) -> Vec<(PathBuf, PathBuf)> {
    let homes = McpClient::value_variants()
        .iter()
        .flat_map(|&client| client.files().into_iter().map(move |file| (client, file)))
        .filter_map(|(client, file)| {
            let entry = ConfigFile::read(&file, client).ok()?.entry()?;
            Some((file, entry.home().or_else(Places::platform_home)?))
        });
    homes
        .filter(|(_, other)| os::real_path(other) != os::real_path(home))
        .collect()
}
