//! Where each MCP client keeps its list of servers.

use std::{env, fs, path::PathBuf};

use directories::BaseDirs;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum McpClient {
    ClaudeDesktop,
    ClaudeCode,
    Vscode,
    Cursor,
    Cline,
    Kilo,
    /// GitHub Copilot for IntelliJ
    Intellij,
}

impl McpClient {
    /// As it is written on the command line.
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default()
    }

    /// The key that holds the servers.
    pub fn key(self) -> &'static str {
        match self {
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Cursor | Self::Cline => "mcpServers",
            Self::Vscode | Self::Intellij => "servers",
            Self::Kilo => "mcp",
        }
    }

    pub fn entry_type(self) -> Option<&'static str> {
        match self {
            Self::Vscode | Self::ClaudeCode | Self::Intellij => Some("stdio"),
            Self::Kilo => Some("local"),
            Self::ClaudeDesktop | Self::Cursor | Self::Cline => None,
        }
    }

    /// Returns the config file that applies to all of the user's projects.
    pub fn user_file(self) -> Option<PathBuf> {
        let folders = BaseDirs::new()?;
        let (home, config) = (folders.home_dir(), folders.config_dir());
        Some(match self {
            Self::ClaudeDesktop => store_install(&folders)
                .unwrap_or_else(|| config.join("Claude"))
                .join("claude_desktop_config.json"),
            Self::ClaudeCode => home.join(".claude.json"),
            Self::Vscode => config.join("Code/User/mcp.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Cline => config.join(
                "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            ),
            Self::Kilo => home.join(".config/kilo/kilo.jsonc"),
            Self::Intellij if env::consts::OS == "windows" => folders
                .data_local_dir()
                .join("github-copilot/intellij/mcp.json"),
            Self::Intellij => home.join(".config/github-copilot/intellij/mcp.json"),
        })
    }

    /// Returns the user's config file, and the project's config file in the working directory.
    pub(super) fn files(self) -> Vec<PathBuf> {
        let in_project = match self {
            Self::ClaudeCode => Some(".mcp.json"),
            Self::Vscode => Some(".vscode/mcp.json"),
            Self::Cursor => Some(".cursor/mcp.json"),
            _ => None,
        };
        self.user_file()
            .into_iter()
            .chain(in_project.map(PathBuf::from))
            .collect()
    }
}

/// Claude Desktop from the Microsoft Store reads a private copy of its config folder.
fn store_install(folders: &BaseDirs) -> Option<PathBuf> {
    let mut packages = fs::read_dir(folders.data_local_dir().join("Packages"))
        .ok()?
        .flatten();
    let package =
        packages.find(|package| package.file_name().to_string_lossy().starts_with("Claude_"))?;
    Some(package.path().join("LocalCache/Roaming/Claude"))
}
