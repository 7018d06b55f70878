//! Loads a library, and calls it through whichever of the two ABIs it has.

use std::{error::Error, path::Path};

use abi_stable::library::{AbiHeaderRef, LibraryError, ROOT_MODULE_LOADER_NAME};
use libloading::Library;
use zmcp_plugin_abi::{Host, PluginModuleRef, RStr, RString};

use super::{c_abi::CModule, callback};

pub enum Module {
    Rust(PluginModuleRef),
    C(CModule),
}

impl Module {
    pub fn describe(&self) -> Vec<u8> {
        match self {
            Self::Rust(module) => module.describe()().as_bytes().to_vec(),
            Self::C(module) => module.describe(<[u8]>::to_vec),
        }
    }

    /// Lends the reply to `read`.
    pub fn call<T>(&self, call_id: u64, request: String, read: impl FnOnce(&[u8]) -> T) -> T {
        extern "C" fn answer(call_id: u64, request: RStr<'_>) -> RString {
            callback::answer(call_id, request.as_bytes()).into()
        }
        match self {
            Self::Rust(module) => {
                read(module.call()(request.as_str().into(), Host::new(call_id, answer)).as_bytes())
            }
            Self::C(module) => module.call(call_id, request, read),
        }
    }
}

/// Runs the library's constructors. It stays loaded until the process ends.
pub fn load(path: &Path) -> Result<Module, String> {
    let loader_failed = |error: libloading::Error| {
        let reason = error
            .source()
            .map_or_else(|| error.to_string(), ToString::to_string);
        // The private copy's path means nothing to the user.
        let reason = reason.replace(&format!("{}: ", path.display()), "");
        format!("the system cannot load it: {reason}")
    };
    // SAFETY: a library may do anything as it loads. This process exists to contain that.
    let library: &Library = Box::leak(Box::new(
        unsafe { Library::new(path) }.map_err(loader_failed)?,
    ));
    if let Some(module) = CModule::of(library) {
        zmcp_sandbox::use_small_thread_stacks();
        return module.map(Module::C);
    }
    // SAFETY: abi_stable exports its header under this name, and `upgrade` checks its magic bytes.
    let header =
        *unsafe { library.get::<AbiHeaderRef>(ROOT_MODULE_LOADER_NAME) }.map_err(loader_failed)?;
    let header = header.upgrade().map_err(other_abi)?;
    if header.layout().is_none() {
        return Err(rebuild("it does not describe its ABI"));
    }
    header
        .init_root_module()
        .map(Module::Rust)
        .map_err(other_abi)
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
