//! zmcp: a Model Context Protocol server that you extend by dropping files into folders.
//!
//! As a library, it builds a server of your own: see [`Builder`], and `examples/embedded.rs`.

#![warn(missing_docs)]

mod app;
mod builder;

#[cfg(feature = "cli")]
mod authoring;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod install;
#[cfg(feature = "cli")]
mod setup;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;

pub use builder::{Builder, Error};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
pub use zmcp_backends::library::worker_process::serve_as_worker_if_asked;
pub use zmcp_pipeline::{
    RawCall,
    audit::{AuditEvent, CallRecord, Outcome, StartRecord},
};
pub use zmcp_plugin_api::Caller;
