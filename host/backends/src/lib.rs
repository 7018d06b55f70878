//! The kinds of backend. Each implements [`zmcp_pipeline::Backend`], and none knows about transports
//! or about what a caller is allowed to do.

pub mod library;
pub mod linked;
mod plugin_api;
pub mod prompt_files;
pub mod resource_files;
mod turns;
#[cfg(feature = "upstreams")]
pub mod upstream;
