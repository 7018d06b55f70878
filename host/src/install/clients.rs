//! The MCP clients that zmcp knows: where each keeps its list of servers, and in what form.
//!
//! To add a client, add its row here and to the table in `docs/clients.md`.

use std::{fmt, path::PathBuf};

use clap::{ValueEnum, builder::PossibleValue};

use super::{
    location::{self, Location, Location::*},
    syntax::Syntax,
};

#[derive(Clone, Copy)]
pub struct McpClient {
    /// As it is written on the command line.
    pub name: &'static str,
    title: &'static str,
    /// Where the config for all of the user's projects may be. The first that applies is used.
    locations: &'static [Location],
    /// A project's own config, relative to that project.
    pub project_file: Option<&'static str>,
    pub syntax: Syntax,
    /// The key that holds the servers.
    pub key: &'static str,
    pub shape: Shape,
    pub references: References,
    /// Whether it writes its config back from memory, which undoes an edit made while it runs.
    pub overwrites_edits: bool,
}

/// The keys of one server's entry.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The value of `type`, if the client needs one.
    pub kind: Option<&'static str>,
    pub program: &'static str,
    /// `None` if the program and its arguments are one list.
    pub arguments: Option<&'static str>,
    pub environment: &'static str,
    /// Other keys that the client needs, each with a value in JSON. A value of the user's is kept.
    pub defaults: &'static [(&'static str, &'static str)],
}

/// The references to variables that a client expands in its config.
#[derive(Clone, Copy, PartialEq)]
pub enum References {
    None,
    /// Such as `${NAME}`, `${env:NAME}` and `{env:NAME}`.
    InBraces,
    /// Also `$NAME`.
    AsInAShell,
}

const PLAIN: Shape = Shape {
    kind: None,
    program: "command",
    arguments: Some("args"),
    environment: "env",
    defaults: &[],
};
const TYPED: Shape = Shape {
    kind: Some("stdio"),
    ..PLAIN
};
const ONE_LIST: Shape = Shape {
    kind: Some("local"),
    arguments: None,
    environment: "environment",
    ..PLAIN
};

/// What a row has unless it says otherwise.
const USUAL: McpClient = McpClient {
    name: "",
    title: "",
    locations: &[],
    project_file: None,
    syntax: Syntax::JSON_WITH_COMMENTS,
    key: "mcpServers",
    shape: PLAIN,
    references: References::InBraces,
    overwrites_edits: false,
};

pub const CLIENTS: &[McpClient] = &[
    McpClient {
        name: "claude-desktop",
        title: "Claude Desktop",
        // On Windows it is a packaged app. A file in the package's private folder hides the usual one,
        // so such a file is used, but never created.
        locations: &[
            IfFolderExists("LOCAL/Claude-Data/Claude_*/claude_desktop_config.json"),
            IfFolderExists("LOCAL/Claude-Data/AnthropicPBC.Claude_*/claude_desktop_config.json"),
            IfExists(
                "LOCAL/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json",
            ),
            IfExists(
                "LOCAL/Packages/AnthropicPBC.Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json",
            ),
            At("CONFIG/Claude/claude_desktop_config.json"),
        ],
        syntax: Syntax::STRICT_JSON,
        references: References::None,
        overwrites_edits: true,
        ..USUAL
    },
    McpClient {
        name: "claude-code",
        title: "Claude Code",
        locations: &[At("$CLAUDE_CONFIG_DIR/.claude.json"), At("~/.claude.json")],
        project_file: Some(".mcp.json"),
        syntax: Syntax::STRICT_JSON,
        shape: TYPED,
        ..USUAL
    },
    McpClient {
        name: "cline",
        title: "Cline",
        locations: &[
            At("$CLINE_MCP_SETTINGS_PATH"),
            At("$CLINE_DATA_DIR/settings/cline_mcp_settings.json"),
            At("$CLINE_DIR/data/settings/cline_mcp_settings.json"),
            IfFolderExists("~/.cline/data/settings/cline_mcp_settings.json"),
            // Cline 3 reads this file, and later versions move it to the one above.
            At(
                "CONFIG/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            ),
        ],
        syntax: Syntax::STRICT_JSON,
        ..USUAL
    },
    McpClient {
        name: "codex",
        title: "Codex",
        locations: &[At("$CODEX_HOME/config.toml"), At("~/.codex/config.toml")],
        project_file: Some(".codex/config.toml"),
        syntax: Syntax::Toml,
        key: "mcp_servers",
        references: References::None,
        ..USUAL
    },
    McpClient {
        name: "copilot",
        title: "Copilot CLI",
        locations: &[
            At("$COPILOT_HOME/mcp-config.json"),
            At("~/.copilot/mcp-config.json"),
        ],
        shape: Shape {
            defaults: &[("tools", r#"["*"]"#)],
            ..TYPED
        },
        references: References::AsInAShell,
        ..USUAL
    },
    McpClient {
        name: "cursor",
        title: "Cursor",
        locations: &[At("~/.cursor/mcp.json")],
        project_file: Some(".cursor/mcp.json"),
        ..USUAL
    },
    McpClient {
        name: "gemini",
        title: "Gemini CLI",
        locations: &[
            At("$GEMINI_CLI_HOME/.gemini/settings.json"),
            At("~/.gemini/settings.json"),
        ],
        project_file: Some(".gemini/settings.json"),
        syntax: Syntax::Json {
            allows_comments: true,
            allows_trailing_commas: false,
        },
        references: References::AsInAShell,
        ..USUAL
    },
    McpClient {
        name: "goose",
        title: "Goose",
        locations: &[
            At("$GOOSE_PATH_ROOT/config/config.yaml"),
            At("ROAMING/Block/goose/config/config.yaml"),
            At("XDG/goose/config.yaml"),
        ],
        syntax: Syntax::Yaml,
        key: "extensions",
        shape: Shape {
            program: "cmd",
            environment: "envs",
            defaults: &[("name", r#""zmcp""#), ("enabled", "true")],
            ..TYPED
        },
        ..USUAL
    },
    McpClient {
        name: "intellij",
        title: "GitHub Copilot for IntelliJ",
        locations: &[
            At("LOCAL/github-copilot/intellij/mcp.json"),
            At("XDG/github-copilot/intellij/mcp.json"),
        ],
        key: "servers",
        shape: TYPED,
        ..USUAL
    },
    McpClient {
        name: "kilo",
        title: "Kilo",
        locations: &[
            At("$KILO_CONFIG"),
            At("$KILO_CONFIG_DIR/kilo.jsonc"),
            IfExists("XDG/kilo/kilo.jsonc"),
            IfExists("XDG/kilo/kilo.json"),
            At("XDG/kilo/kilo.jsonc"),
        ],
        key: "mcp",
        shape: ONE_LIST,
        ..USUAL
    },
    McpClient {
        name: "lmstudio",
        title: "LM Studio",
        locations: &[At("~/.lmstudio/mcp.json")],
        syntax: Syntax::STRICT_JSON,
        references: References::None,
        ..USUAL
    },
    McpClient {
        name: "opencode",
        title: "opencode",
        locations: &[
            At("$OPENCODE_CONFIG"),
            IfExists("$OPENCODE_CONFIG_DIR/opencode.jsonc"),
            At("$OPENCODE_CONFIG_DIR/opencode.json"),
            IfExists("XDG/opencode/opencode.jsonc"),
            At("XDG/opencode/opencode.json"),
        ],
        project_file: Some("opencode.json"),
        key: "mcp",
        shape: ONE_LIST,
        ..USUAL
    },
    McpClient {
        name: "vscode",
        title: "VS Code",
        locations: &[At("CONFIG/Code/User/mcp.json")],
        project_file: Some(".vscode/mcp.json"),
        key: "servers",
        shape: TYPED,
        ..USUAL
    },
    McpClient {
        name: "windsurf",
        title: "Windsurf (Devin Desktop)",
        locations: &[
            IfFolderExists("ROAMING/devin/mcp_config.json"),
            IfFolderExists("XDG/devin/mcp_config.json"),
            IfFolderExists("~/.codeium/windsurf/mcp_config.json"),
            At("ROAMING/devin/mcp_config.json"),
            At("XDG/devin/mcp_config.json"),
        ],
        ..USUAL
    },
    McpClient {
        name: "zed",
        title: "Zed",
        locations: &[At("ROAMING/Zed/settings.json"), At("XDG/zed/settings.json")],
        project_file: Some(".zed/settings.json"),
        key: "context_servers",
        references: References::None,
        ..USUAL
    },
];

impl McpClient {
    /// Returns the config file that applies to all of the user's projects.
    pub fn user_file(&self) -> Option<PathBuf> {
        location::choose(self.locations)
    }
}

impl fmt::Display for McpClient {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.title)
    }
}

impl ValueEnum for McpClient {
    fn value_variants<'a>() -> &'a [Self] {
        CLIENTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.title))
    }
}
