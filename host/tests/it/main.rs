//! Tests through the real binary, real pipes and real compiled plugins.

// They use signals, terminals and `ps`. Windows has `.ci/smoke`.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod abi;
mod audit;
mod auth;
mod authoring;
#[cfg(target_os = "linux")]
mod bundled;
mod changes;
mod chat;
mod client_configs;
mod commands;
mod config;
mod config_edits;
mod copies;
mod embedding;
#[cfg(target_os = "linux")]
mod enforcement;
mod fair_shares;
mod hello;
mod http;
mod http_guards;
mod input;
mod install;
mod launcher;
mod manage;
#[cfg(target_os = "linux")]
mod memory;
mod plugin_content;
mod plugin_files;
mod portable;
mod prompts;
mod protocol;
mod reload;
#[cfg(target_os = "linux")]
mod reload_cost;
mod replicas;
mod resource_folders;
mod resources;
mod revocation;
mod rmcp_client;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
mod servers;
#[cfg(target_os = "linux")]
mod soak;
mod stdio;
mod stored_secrets;
mod supervision;
mod support;
mod tools;
mod upstreams;
mod virtual_tools;
