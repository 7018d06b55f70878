//! The kinds of backend. Each implements [`zmcp_pipeline::Backend`], and none knows about transports
//! or about what a caller is allowed to do.

pub mod library;
pub mod linked;
#[cfg(feature = "upstreams")]
pub mod mcp_server;
#[cfg(feature = "upstreams")]
pub mod packages;
mod plugin_api;
pub mod plugins;
// Parts of it serve only MCP servers.
#[cfg_attr(not(feature = "upstreams"), expect(dead_code))]
pub mod process;
pub mod prompt_files;
pub mod resource_files;
#[cfg_attr(not(feature = "upstreams"), path = "no_scripts.rs")]
mod script;
pub mod skills;
mod turns;
mod unique_names;
