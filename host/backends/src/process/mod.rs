//! What libraries and MCP servers share: their grants, and how their processes are started, confined
//! and watched.

pub(crate) mod backoff;
pub(crate) mod denials;
mod flushes;
pub mod grants;
pub(crate) mod output;
pub(crate) mod scratch;
mod spawn;
mod workers;

#[cfg(feature = "upstreams")]
pub(crate) use spawn::Variables;
pub use workers::{Announcement, Workers};
