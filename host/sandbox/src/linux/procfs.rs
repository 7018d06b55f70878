//! Reads numbers from the files in `/proc` that have a `Name: value` on each line.

use std::{fs, path::Path};

/// Returns the number after `name`, without any unit.
pub fn field(file: &Path, name: &str, radix: u32) -> Option<u64> {
    // A process's name is in some of these files, and need not be UTF-8.
    let bytes = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    u64::from_str_radix(value.split_whitespace().next()?, radix).ok()
}
