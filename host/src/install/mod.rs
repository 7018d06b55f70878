//! Registers zmcp with MCP clients.

mod clients;
mod config_file;
mod entry;
mod location;
pub mod replace;
mod syntax;

use std::path::{Path, PathBuf};

use zmcp_common::os;
use zmcp_config::Places;

pub use clients::{CLIENTS, McpClient, References};
pub use config_file::ConfigFile;
pub use entry::ServerEntry;
pub use replace::SaveOutcome;

/// The entry's key in every client's config.
pub const NAME: &str = "zmcp";

/// Finds the installed entries that serve a home other than `home`. Returns the config file and the
/// home of each.
pub fn entries_with_another_home(home: &Path) -> Vec<(PathBuf, PathBuf)> {
    let files = |client: McpClient| {
        let in_project = client.project_file.map(PathBuf::from);
        (client.user_file().into_iter().chain(in_project)).map(move |file| (client, file))
    };
    let homes = (CLIENTS.iter().copied().flat_map(files)).filter_map(|(client, file)| {
        let entry = ConfigFile::read(&file, client).ok()?.entry()?;
        Some((file, entry.home().or_else(Places::platform_home)?))
    });
    homes
        .filter(|(_, other)| os::real_path(other) != os::real_path(home))
        .collect()
}
