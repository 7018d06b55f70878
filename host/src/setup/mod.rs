//! Adds servers to `zmcp.toml`, and takes them out.

mod client_entry;
mod config_edit;
mod names;
mod new_upstream;

pub use client_entry::{Converted, convert, is_built_in};
pub use config_edit::ConfigEdit;
pub use names::{choose_prefixes, name_for_package, plain_name};
pub use new_upstream::{NewUpstream, Text};
