//! What is wrong with one of the user's files.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::text::Printable;

/// A diagnostic for a file: where the problem is, what it is, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    path: PathBuf,
    flaw: Flaw,
}

/// A problem without a path, for code that parses text and does not know which file it came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flaw {
    pub line: Option<usize>,
    pub message: String,
    /// A warning is about something that may well be meant. It does not make `zmcp check` fail.
    is_warning: bool,
}

/// The entries that a scan found, and its problems. One bad file never hides a good one.
pub struct Scan<T> {
    pub entries: Vec<T>,
    pub problems: Vec<Problem>,
}

impl Problem {
    pub fn new(path: impl Into<PathBuf>, message: impl fmt::Display) -> Self {
        Flaw::new(None, message).in_file(path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_warning(&self) -> bool {
        self.flaw.is_warning
    }

    /// Appends `more` to the message.
    pub fn adding(mut self, more: &str) -> Self {
        self.flaw.message += more;
        self
    }
}

impl Flaw {
    pub fn new(line: impl Into<Option<usize>>, message: impl fmt::Display) -> Self {
        Self {
            line: line.into(),
            message: message.to_string(),
            is_warning: false,
        }
    }

    pub fn warning(line: impl Into<Option<usize>>, message: impl fmt::Display) -> Self {
        Self {
            is_warning: true,
            ..Self::new(line, message)
        }
    }

    pub fn in_file(self, path: impl Into<PathBuf>) -> Problem {
        Problem {
            path: path.into(),
            flaw: self,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", Printable(&self.path.to_string_lossy()))?;
        if let Some(line) = self.flaw.line {
            write!(f, ":{line}")?;
        }
        let label = if self.is_warning() { "warning: " } else { "" };
        write!(f, ": {label}{}", Printable(&self.flaw.message))
    }
}

impl std::error::Error for Problem {}

impl<T> Scan<T> {
    pub fn add(&mut self, found: Result<T, Problem>) {
        match found {
            Ok(entry) => self.entries.push(entry),
            Err(problem) => self.problems.push(problem),
        }
    }

    /// Moves the problems to `problems`, and returns the entries.
    pub fn report_to(mut self, problems: &mut Vec<Problem>) -> Vec<T> {
        problems.append(&mut self.problems);
        self.entries
    }
}

impl<T> Default for Scan<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            problems: Vec::new(),
        }
    }
}
