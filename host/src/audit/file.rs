//! Appends to the audit file. It is opened anew each time, so that it can be rotated.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use crate::{sys, text::Printable};

/// Calls are refused while there is a backlog, so only those in flight and refusals add to it.
const MAX_BACKLOG: usize = 16 << 20;
/// The room on the disk that is kept for the lines of calls in flight.
const RESERVE: u64 = 1 << 20;

#[derive(Default)]
pub struct AuditFile {
    pub path: Option<PathBuf>,
    /// Whether stdout carries the protocol.
    pub avoids_stdout: bool,
    /// What could not be written yet.
    backlog: Vec<u8>,
    is_failing: bool,
}

impl AuditFile {
    /// Whether a line written now would be kept.
    pub fn is_writable(&mut self) -> bool {
        let probed = self
            .flush()
            .and_then(|file| file.map_or(Ok(()), |file| sys::reserve(&file, RESERVE)));
        self.note(probed)
    }

    /// Returns whether it is written.
    pub fn append(&mut self, line: &[u8]) -> bool {
        if self.backlog.len() < MAX_BACKLOG {
            self.backlog.extend(line);
        }
        match self.flush() {
            Ok(_) => true,
            Err(error) => self.note(Err(error)),
        }
    }

    fn flush(&mut self) -> io::Result<Option<File>> {
        let Some(path) = &self.path else {
            self.backlog.clear();
            return Ok(None);
        };
        let mut file = sys::append_privately(path)?;
        if self.avoids_stdout && sys::is_stdout(&file) {
            return Err(io::Error::other("stdout carries the protocol"));
        }
        while !self.backlog.is_empty() {
            match file.write(&self.backlog)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => drop(self.backlog.drain(..written)),
            }
        }
        Ok(Some(file))
    }

    fn note(&mut self, outcome: io::Result<()>) -> bool {
        let path = self
            .path
            .as_deref()
            .unwrap_or("".as_ref())
            .to_string_lossy();
        match (
            &outcome,
            std::mem::replace(&mut self.is_failing, outcome.is_err()),
        ) {
            (Err(error), false) => tracing::error!(
                "cannot write the audit log {}, so no tool call runs: {error}",
                Printable(&path)
            ),
            (Ok(()), true) => tracing::info!("the audit log can be written again"),
            _ => {}
        }
        outcome.is_ok()
    }
}
