//! The files in the plugin folders, each of which is a library or a script.

mod copies;
mod declaration;
mod find;
mod set;
mod slot;
mod starting;

use std::{any::Any, sync::Arc};

use futures_util::{
    FutureExt,
    future::{BoxFuture, ready},
};
use zmcp_config::Config;
use zmcp_pipeline::{Backend, Offer};
use zmcp_sandbox::Gap;

use crate::process::Workers;
pub use crate::{process::grants::Summary, script::verify as verify_script};
pub use declaration::{Declaration, Setting, Terms};
pub use find::{Candidate, Kind, Language, files_in, find, name_in_config, name_of};
pub use set::PluginSet;

/// A backend that runs someone else's code in a process, or reaches it on another machine. Creating
/// one starts nothing.
pub trait Plugin: Backend + Any {
    /// Whether replacing it by `other` would change nothing.
    fn runs_as(&self, other: &dyn Plugin) -> bool;

    /// Warnings about its config.
    fn remarks(&self) -> Vec<String>;

    /// Says what it may touch, as a phrase to follow its name, on a system that has these `gaps`. Blocks.
    fn describe_access(&self, gaps: &[Gap]) -> String;

    /// What it may touch, as data. `None` for a library, whose [`Terms`] have that, and for what zmcp does
    /// not start under its grants. Blocks.
    fn grants(&self, _gaps: &[Gap]) -> Option<Summary> {
        None
    }

    /// The version that an MCP server gives for itself.
    fn server_version(&self) -> Option<String> {
        None
    }

    /// The names of the server's environment variables that it gets, directly or as settings.
    fn variables(&self) -> &[String];

    /// Called whenever it is served. From then on it may work in the background.
    fn activate(&self) {}

    /// Ends its process once the calls in flight have finished.
    fn retire(&self);

    /// Has its offer show what it has now. Unless `is_forced`, a recent offer is taken as it is.
    fn refresh(&self, _is_forced: bool) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }

    /// Why it is down, if its last start failed.
    fn failure(&self) -> Option<StartFailure> {
        None
    }

    /// Returns `None` unless it has a way to test its sandbox without running its code.
    /// [`Workers::gaps`] has the result.
    fn probe_sandbox<'a>(
        &'a self,
        _config: &'a Config,
    ) -> Option<BoxFuture<'a, Result<(), String>>> {
        None
    }
}

#[derive(Clone)]
pub struct StartFailure {
    /// It may name a host, a path or a program, so it is not for callers. It may have several lines.
    pub reason: String,
    pub needs_sign_in: bool,
}

/// One version of a plugin's file, which is known to load.
pub(crate) trait Build: Send + Sync {
    /// What it offered when it was loaded.
    fn offer(&self) -> Arc<Offer>;

    fn version(&self) -> Option<&str> {
        None
    }

    /// Blocks. The error says what is wrong with the plugin's table.
    fn plugin(
        self: Arc<Self>,
        config: &Config,
        workers: &Workers,
    ) -> Result<Arc<dyn Plugin>, String>;
}

/// The error gives the reason and its fix.
pub(crate) type Loaded = Result<Arc<dyn Build>, String>;
