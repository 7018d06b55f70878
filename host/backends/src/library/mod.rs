//! Compiled plugins. Each library runs in a confined worker process, which is replaced if it fails.

mod backoff;
mod build;
mod cache;
mod copies;
mod find;
pub mod frame;
mod grants;
mod inspect;
mod plugin;
mod private_copy;
mod scratch;
mod set;
mod settings;
mod slot;
mod worker;
pub mod worker_process;
mod workers;

pub use build::verify;
pub use find::{find, name_of};
pub use plugin::Plugin;
pub use set::PluginSet;
pub use workers::{Announcement, Workers};
