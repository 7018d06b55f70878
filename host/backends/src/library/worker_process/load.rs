//! Loads a library, and checks that it speaks this ABI.

use std::{error::Error, path::Path};

use abi_stable::library::{AbiHeaderRef, LibraryError, ROOT_MODULE_LOADER_NAME};
use libloading::Library;
use zmcp_plugin_abi::PluginModuleRef;

/// Runs the library's constructors. It stays loaded until the process ends.
pub fn load(path: &Path) -> Result<PluginModuleRef, String> {
    let loader_failed = |error: libloading::Error| {
        let reason = error
            .source()
            .map_or_else(|| error.to_string(), ToString::to_string);
        // The private copy's path means nothing to the user.
        let reason = reason.replace(&format!("{}: ", path.display()), "");
        format!("the system cannot load it: {reason}")
    };
    // SAFETY: a library may do anything as it loads. This process exists to contain that.
    let library = Box::leak(Box::new(
        unsafe { Library::new(path) }.map_err(loader_failed)?,
    ));
    // SAFETY: abi_stable exports its header under this name, and `upgrade` checks its magic bytes.
    let header =
        *unsafe { library.get::<AbiHeaderRef>(ROOT_MODULE_LOADER_NAME) }.map_err(loader_failed)?;
    let header = header.upgrade().map_err(other_abi)?;
    if header.layout().is_none() {
        return Err(rebuild("it does not describe its ABI"));
    }
    header.init_root_module().map_err(other_abi)
}

fn other_abi(error: LibraryError) -> String {
    match error {
        LibraryError::IncompatibleVersionNumber {
            expected_version,
            actual_version,
            ..
        } => rebuild(&format!(
            "it has ABI version {actual_version}, but zmcp has {expected_version}"
        )),
        // abi_stable's own description of a layout mismatch is pages long.
        _ => rebuild("it has another ABI than zmcp's"),
    }
}

fn rebuild(reason: &str) -> String {
    format!("{reason}; rebuild it with zmcp-plugin-api")
}
