//! The command line.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand};
use zmcp_config::{Address, Folders, Overrides, Transport};

use super::{add, connect::Server, import, install, logging, login, plugins, secret, talk, update};
use crate::{app::Wait, authoring::Language};

const AFTER_HELP: &str = "\
Examples:
  zmcp new word-count              Create a plugin
  zmcp add word-count              Build it and drop it in
  zmcp plugins                     Show what is there, and its settings
  zmcp add knowledge               Turn on the bundled document search
  zmcp add weather.py              Drop in a script that is an MCP server
  zmcp add npm:SOME_SERVER         Install a package, and serve it in a sandbox
  zmcp import claude-desktop       Copy the servers that Claude Desktop has
  zmcp install claude-desktop      Have Claude Desktop start zmcp
  zmcp secret set GITHUB_TOKEN     Store a key for a plugin or an upstream
  zmcp call add a=0.1 b=0.2        Call a tool
  zmcp ~/notes ~/prompts           Serve your own folders over stdio
  zmcp repl -- npx -y SOME_SERVER  Try another MCP server

Environment:
  ZMCP_HOME   The folder that holds plugins/, prompts/, resources/, skills/ and zmcp.toml
  ZMCP_LOG    What to log to stderr: error, warn, info (the default), debug or off
  ZMCP_TRACE  A file that gets every message from and to clients, as JSON lines";

/// A Model Context Protocol server that you extend by dropping files into folders.
#[derive(Parser)]
#[command(name = "zmcp", version, args_conflicts_with_subcommands = true, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub serve: Serve,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve tools, prompts, resources and skills (the default)
    Serve(Serve),
    /// List a server's tools, prompts, resources and skills
    List(talk::List),
    /// Call a tool. Exits with 1 if it fails
    Call(talk::Call),
    /// Call tools by hand, and be asked for each argument
    Repl(Server),
    /// Chat with a local model that can use the tools
    Chat(talk::Chat),
    /// Report every problem, and what each plugin may touch. Exits with 1 if there is any
    Check(Sources),
    /// List every plugin and upstream, with its state, grants and settings
    Plugins(plugins::Plugins),
    /// Create a plugin that works as it is
    New {
        /// The plugin is named after it
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[arg(long, short, value_enum, ignore_case = true, default_value = "rust")]
        language: Language,
    },
    /// Add a script, a package, a library, a plugin's folder or a remote server, once it is seen to work
    Add(Box<add::Add>),
    /// Fetch and build plugins and packages again. Asks before one gets more access
    Update(update::Update),
    /// Serve a disabled plugin or upstream again
    Enable(Named),
    /// Stop serving a plugin or an upstream, and keep its files and its config
    Disable(Named),
    /// Copy an MCP client's servers into zmcp.toml
    Import(import::Import),
    /// Sign in to a remote upstream with OAuth
    Login(login::Login),
    /// Delete the tokens from a sign-in
    Logout(login::Login),
    /// Take a plugin or an upstream out, and keep its data
    Remove(Named),
    /// Store API keys and other values, for use where the environment lacks them
    #[command(subcommand)]
    Secret(secret::Secret),
    /// Register zmcp with an MCP client
    Install(install::Install),
    /// Print a script that completes zmcp's commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Named {
    /// The plugin's or the upstream's name
    pub name: String,
    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args)]
pub struct Serve {
    /// A folder of files to serve as resources, in place of the home's
    resources_dir: Option<PathBuf>,
    /// A folder of prompt files, in place of the home's
    prompts_dir: Option<PathBuf>,
    /// Serve over stdin and stdout, whatever the config says
    #[arg(long, conflicts_with_all = ["http", "listen"])]
    stdio: bool,
    /// Serve /mcp (Streamable HTTP) and /sse (HTTP+SSE) on 127.0.0.1:8090
    #[arg(long)]
    http: bool,
    /// The same on this address; port 0 picks a free one
    #[arg(long, value_name = "ADDR")]
    listen: Option<Address>,
    /// How the log on stderr is written
    #[arg(
        long,
        value_enum,
        env = "ZMCP_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    pub log_format: logging::Format,
    /// For the client commands: first start each MCP server that is not in the cache, unless this tool is.
    #[arg(long, hide = true, require_equals = true, value_name = "TOOL")]
    wait: Option<Option<String>>,
    #[command(flatten)]
    sources: Sources,
}

// What to serve. A doc comment would become the help of each command that has these.
#[derive(Args, Clone)]
pub struct Sources {
    /// A folder of plugins, in place of the home's; repeatable
    #[arg(long, value_name = "DIR")]
    plugins: Vec<PathBuf>,
    /// A folder of resources; repeatable
    #[arg(long, value_name = "DIR")]
    resources: Vec<PathBuf>,
    /// A folder of prompts; repeatable
    #[arg(long, value_name = "DIR")]
    prompts: Vec<PathBuf>,
    /// A folder of skills; repeatable
    #[arg(long, value_name = "DIR")]
    skills: Vec<PathBuf>,
    /// Serve just this plugin; repeatable
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// The config file, in place of the home's zmcp.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Serve {
    pub fn wait(&self) -> Wait {
        (self.wait.clone()).map_or(Wait::No, |tool| tool.map_or(Wait::ForAll, Wait::ForTool))
    }

    pub fn into_overrides(self) -> Overrides {
        let mut overrides = self.sources.into_overrides();
        overrides.folders.prompts.splice(..0, self.prompts_dir);
        overrides.folders.resources.splice(..0, self.resources_dir);
        let http = (self.http || self.listen.is_some()).then_some(Transport::Http(self.listen));
        Overrides {
            transport: self.stdio.then_some(Transport::Stdio).or(http),
            ..overrides
        }
    }
}

impl Sources {
    pub fn into_overrides(self) -> Overrides {
        let Self {
            plugins,
            resources,
            prompts,
            skills,
            only,
            config,
        } = self;
        Overrides {
            file: config,
            folders: Folders {
                plugins,
                prompts,
                resources,
                skills,
            },
            only,
            ..Overrides::default()
        }
    }

    pub fn is_any(&self) -> bool {
        self.paths().next().is_some() || !self.only.is_empty()
    }

    /// Returns the arguments that make another zmcp serve these sources over stdio, from any
    /// working directory.
    pub fn to_arguments(&self) -> anyhow::Result<Vec<OsString>> {
        let mut arguments = vec!["--stdio".into()];
        for (flag, path) in self.paths() {
            arguments.extend([flag.into(), zmcp_config::absolute(path)?.into()]);
        }
        arguments.extend(
            self.only
                .iter()
                .flat_map(|name| ["--only".into(), name.into()]),
        );
        Ok(arguments)
    }

    fn paths(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let flags = [
            ("--plugins", &self.plugins[..]),
            ("--resources", &self.resources),
            ("--prompts", &self.prompts),
            ("--skills", &self.skills),
            ("--config", self.config.as_slice()),
        ];
        flags
            .into_iter()
            .flat_map(|(flag, paths)| paths.iter().map(move |path| (flag, path)))
    }
}
