//! Tells the reader when this worker's sandbox no longer fits the granted paths.

use std::{
    fs::File,
    io::{self, Read},
    mem,
};

use crate::library::frame::Start;

/// The pipe from the host. The paths are checked once for each read of it and not for each call,
/// which is enough: every call in the buffer was sent before that read.
pub struct WatchedPipe {
    pipe: File,
    start: &'static Start,
    bindings: Vec<zmcp_sandbox::Binding>,
    has_read: bool,
    has_taken_call: bool,
    is_outdated: bool,
}

impl WatchedPipe {
    pub fn new(pipe: File, start: &'static Start) -> Self {
        Self {
            pipe,
            start,
            bindings: start.bindings.clone(),
            has_read: false,
            has_taken_call: false,
            is_outdated: false,
        }
    }

    /// Whether the call that was just read must go to a new worker. The first call never must, so
    /// that calls get through even if a path changes all the time.
    pub fn must_pass_on_call(&mut self) -> bool {
        if mem::replace(&mut self.has_taken_call, true)
            && mem::take(&mut self.has_read)
            && let Some(confinement) = &self.start.confinement
        {
            self.is_outdated |=
                (self.bindings.iter_mut()).any(|binding| binding.is_outdated(confinement));
        }
        self.is_outdated
    }
}

impl Read for WatchedPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.has_read = true;
        self.pipe.read(buffer)
    }
}
