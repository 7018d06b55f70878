//! Finds plugins, and runs each one in a confined worker process that is replaced when it fails.

mod backoff;
mod build;
mod cache;
mod calls;
mod copies;
mod find;
mod grants;
mod inspect;
mod library;
mod linked;
mod output;
mod plugin;
mod scratch;
mod set;
mod settings;
mod slot;
mod supervisor;
mod worker;
mod workers;

pub use build::verify;
pub use calls::{CallFailure, Observer};
pub use find::{find, name_of};
pub use plugin::Plugin;
pub use set::PluginSet;
pub use workers::{Announcement, Workers};
