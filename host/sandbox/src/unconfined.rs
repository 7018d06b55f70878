//! Systems on which a worker cannot be confined.

use std::{io, path::Path};

use super::{Confinement, Gap};

pub fn system_paths(_network: bool, _programs: bool) -> Vec<&'static str> {
    Vec::new()
}

pub fn confine(_confinement: &Confinement, _library: &Path) -> io::Result<Vec<Gap>> {
    Ok(vec![Gap::Files, Gap::SystemCalls])
}
