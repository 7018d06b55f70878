//! The MCP server: its methods in every revision, the stdio and HTTP transports, and authentication.
//! It reaches backends only through the pipeline, and does not know which kinds exist.

// Some of what the transports share is used only by HTTP.
#![cfg_attr(not(feature = "http"), allow(dead_code))]

// A module imports only from the groups below it. First come the transports.
#[cfg(feature = "http")]
pub mod http;
pub mod stdio;

#[cfg(feature = "http")]
mod auth;
mod methods;

mod batch;
mod lifecycle;
mod lists;
mod subscriptions;
mod task_methods;

mod exchange;

mod reports;
mod rounds;

mod server;
mod session;
mod tasks;
mod trace;

mod listener;
mod questions;

mod outbox;
mod seal;

pub use server::Server;
