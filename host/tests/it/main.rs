//! Tests through the real binary, real pipes and real compiled plugins.

#![allow(clippy::unwrap_used)]
// Some helpers serve only the tests that are about Unix or Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod abi;
mod apps;
mod audit;
mod auth;
mod authoring;
mod bundled;
#[cfg(unix)]
mod c_plugins;
mod changes;
mod chat;
mod client_configs;
mod commands;
mod config;
mod config_edits;
mod copies;
#[cfg(unix)]
mod crates;
mod debugging;
mod embedding;
#[cfg(target_os = "linux")]
mod enforcement;
#[cfg(target_os = "linux")]
mod examples;
mod fair_shares;
mod hello;
mod hooks;
mod http;
mod http_guards;
mod input;
mod install;
mod inventory;
mod jwt;
#[cfg(target_os = "linux")]
mod languages;
#[cfg(unix)]
mod launcher;
mod manage;
#[cfg(target_os = "linux")]
mod memory;
mod packaged;
mod plugin_content;
mod plugin_files;
mod portable;
mod prompt_collections;
mod prompts;
mod protocol;
mod reload;
#[cfg(target_os = "linux")]
mod reload_cost;
#[cfg(unix)]
mod replicas;
mod resource_folders;
mod resources;
mod revocation;
mod rmcp_client;
#[cfg(unix)]
mod sandbox;
mod secrets;
mod servers;
mod skills;
#[cfg(target_os = "linux")]
mod soak;
mod stdio;
mod stored_secrets;
mod supervision;
mod support;
mod tasks;
mod tools;
mod trace;
#[cfg(unix)]
mod updates;
mod upstreams;
mod virtual_tools;
#[cfg(windows)]
mod windows;
