//! Names a request's client in the debug log.

use std::{fmt, sync::Arc};

use zmcp_common::text::{Printable, excerpt};

/// The name that a client has given itself, if any. Nothing has checked it.
#[derive(Clone, Default)]
pub struct ClientName(pub Option<Arc<str>>);

impl ClientName {
    /// `reason` must have no secret and no argument's value.
    pub fn log_refusal(&self, reason: &str) {
        tracing::debug!(
            "refused a request from {self}: {}",
            Printable(&excerpt(reason, 1000))
        );
    }
}

impl fmt::Display for ClientName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(name) => write!(f, "the client `{}`", Printable(name)),
            None => f.write_str("an unnamed client"),
        }
    }
}
