//! Tells whether a file can be a plugin on this machine, without running any of it.

use std::{env::consts, fs::File};

use abi_stable::library::ROOT_MODULE_LOADER_NAME;
use object::{Architecture, BinaryFormat, FileKind, Object, ObjectSegment, ReadCache};

use super::worker_process::c_abi::VERSION_FUNCTION;

const INCOMPLETE: &str = "it is truncated or damaged; copy it again";

/// The error is the reason, with its fix.
pub fn inspect(file: &File, length: u64) -> Result<(), String> {
    if length == 0 {
        return Err("it is empty; copy it again".to_owned());
    }
    let data = ReadCache::new(file);
    if FileKind::parse(&data).is_err() {
        return Err("it is not a shared library; a plugin is a compiled `cdylib` crate".to_owned());
    }
    let library = object::File::parse(&data).map_err(|_| INCOMPLETE)?;
    let system = match library.format() {
        BinaryFormat::MachO => "macos",
        BinaryFormat::Pe => "windows",
        _ => "linux",
    };
    let architecture = match library.architecture() {
        Architecture::I386 => "x86".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    };
    for (built_for, here) in [(system, consts::OS), (&architecture, consts::ARCH)] {
        if built_for != here {
            return Err(format!(
                "built for {built_for}, but this machine is {here}; rebuild it here"
            ));
        }
    }
    // The loader would map what is missing, and die of SIGBUS on touching it.
    let mut ranges = library.segments().map(|segment| segment.file_range());
    if ranges.any(|(start, size)| start.saturating_add(size) > length) {
        return Err(INCOMPLETE.to_owned());
    }
    // Mach-O puts an underscore before a symbol's name.
    let is_plugin = library
        .exports()
        .map_err(|_| INCOMPLETE)?
        .flatten()
        .any(|export| {
            export.name().into_name().is_some_and(|name| {
                [ROOT_MODULE_LOADER_NAME, VERSION_FUNCTION]
                    .iter()
                    .any(|entry| name.ends_with(entry.as_bytes()))
            })
        });
    if !is_plugin {
        return Err("it is a library, but not a zmcp plugin; export one with `plugin!`, or define the functions of zmcp_plugin.h".to_owned());
    }
    Ok(())
}
