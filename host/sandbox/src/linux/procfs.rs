//! Reads numbers from the files in `/proc` that have a `Name: value` on each line.

use std::{fs, path::Path};

/// Returns the number after `name`, without any unit.
pub fn field(file: &Path, name: &str, radix: u32) -> Option<u64> {
    fields(file, [name], radix).map(|[value]| value)
}

/// Like [`field`], for several numbers from one moment.
pub fn fields<const N: usize>(file: &Path, names: [&str; N], radix: u32) -> Option<[u64; N]> {
    // A process's name is in some of these files, and need not be UTF-8.
    let bytes = fs::read(file).ok()?;
    let (text, mut values) = (String::from_utf8_lossy(&bytes), [0; N]);
    for (name, value) in names.into_iter().zip(&mut values) {
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        *value = u64::from_str_radix(rest.split_whitespace().next()?, radix).ok()?;
    }
    Some(values)
}
