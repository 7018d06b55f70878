//! Tests through the real binary, real pipes and real compiled plugins.

#![allow(clippy::unwrap_used)]

mod abi;
mod audit;
mod auth;
mod authoring;
mod bundled;
mod changes;
mod chat;
mod commands;
mod config;
mod embedding;
mod hello;
mod http;
mod http_guards;
mod input;
mod install;
mod launcher;
mod manage;
mod plugin_content;
mod plugin_files;
mod portable;
mod prompts;
mod protocol;
mod reload;
mod replicas;
mod resources;
mod rmcp_client;
mod sandbox;
mod soak;
mod stdio;
mod supervision;
mod support;
mod tools;
mod upstreams;
mod virtual_tools;
