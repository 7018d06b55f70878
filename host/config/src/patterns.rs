//! A list of tool names, in which `*`, `?`, `[a-z]` and `{a,b}` work as in a shell.

use std::fmt;

use globset::{Glob, GlobSet};
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Patterns {
    written: Vec<String>,
    globs: GlobSet,
}

impl Patterns {
    pub fn matches(&self, name: &str) -> bool {
        self.names(name) || self.globs.is_match(name)
    }

    /// Whether the list has this very name.
    pub fn names(&self, name: &str) -> bool {
        self.written.iter().any(|written| written == name)
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    /// Whether it can match a name that the operator has not written.
    pub fn has_wildcards(&self) -> bool {
        (self.written.iter()).any(|written| written.contains(['*', '?', '[']))
    }

    /// Returns the entries that match none of these names. A lone `*` is never among them.
    pub fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let mut left: Vec<_> = self
            .written
            .iter()
            .map(|each| Some(each.as_str()))
            .collect();
        for name in names {
            let same = self.written.iter().position(|written| written == name);
            for position in self.globs.matches(name).into_iter().chain(same) {
                left[position] = None;
            }
        }
        left.into_iter()
            .flatten()
            .filter(|each| *each != "*")
            .collect()
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = globset::Error;

    fn try_from(written: Vec<String>) -> Result<Self, Self::Error> {
        let globs: Result<Vec<_>, _> = written.iter().map(|each| Glob::new(each)).collect();
        Ok(Self {
            globs: GlobSet::new(globs?)?,
            written,
        })
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl fmt::Debug for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.written.fmt(f)
    }
}
