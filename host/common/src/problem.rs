//! What is wrong with one of the user's files.

use std::{fmt, path::PathBuf};

use crate::text::Printable;

/// Says where, what, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    path: PathBuf,
    flaw: Flaw,
}

/// A problem in a text whose file the finder does not know.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flaw {
    pub line: Option<usize>,
    pub message: String,
}

/// What a source found. One bad file never hides a good one.
pub struct Scan<T> {
    pub entries: Vec<T>,
    pub problems: Vec<Problem>,
}

impl Problem {
    pub fn new(path: impl Into<PathBuf>, message: impl fmt::Display) -> Self {
        Flaw::new(None, message).in_file(path)
    }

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
        write!(f, ": {}", Printable(&self.flaw.message))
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
