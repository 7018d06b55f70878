//! Compiled plugins. Each library runs in a confined worker process, which is replaced if it fails.

mod build;
mod cache;
pub mod frame;
mod inspect;
mod lists;
mod plugin;
mod private_copy;
pub(crate) mod settings;
mod worker;
pub mod worker_process;

pub(crate) use build::{LibraryBuild, spec_of};
pub(crate) use cache::sweep as sweep_cache;
