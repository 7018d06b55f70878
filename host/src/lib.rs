//! zmcp: a Model Context Protocol server that you extend by dropping files into folders.
//!
//! As a library, it builds a server of your own: see [`Builder`], and `examples/embedded.rs`.

#![warn(missing_docs)]

// A module imports only from the groups below it. `docs/architecture.md` has the map.
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;

mod builder;
mod cli;

mod app;

mod authoring;
mod chat;
mod http;
mod install;
mod repl;
mod stdio;

mod auth;
mod server;
mod terminal;

mod dispatch;

mod catalog;

mod audit;
mod metrics;
mod plugins;
mod prompts;
mod resources;
mod upstream;
mod virtual_tools;

mod client;
mod worker;

mod protocol;

mod config;

mod problem;
mod schema;

mod mask;

mod secrets;

mod sys;
mod text;

pub use audit::{AuditEvent, CallRecord, Outcome, StartRecord};
pub use builder::{Builder, Error};
#[doc(hidden)]
pub use cli::main;
pub use dispatch::RawCall;
pub use worker::serve_as_worker_if_asked;
pub use zmcp_plugin_api::Caller;

/// Makes a property test try the same inputs on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
