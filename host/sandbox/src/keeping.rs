//! What a worker's keeper is told.

use std::{path::Path, time::Duration};

use crate::{CallLimits, Confinement};

#[derive(Clone, Copy)]
pub struct Keeping<'a> {
    /// Set for untrusted code.
    pub limits: Option<&'a CallLimits>,
    /// Once its stdin is closed, the worker has this long to exit, and as long again after SIGTERM.
    pub grace: Duration,
    pub confinement: Option<&'a Confinement>,
    pub library: Option<&'a Path>,
    /// The worker's instructions. Where the keeper starts a new process, `start_from_keeper` returns them there.
    pub start: &'a str,
}
