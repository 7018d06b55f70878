//! The frozen binary interface between zmcp and its plugins. Plugin authors use
//! `zmcp-plugin-api`, which is built on it.
//!
//! **Nothing here may change.** abi_stable refuses to load every existing plugin if a name, a field
//! or a version differs. Requests and replies cross the boundary as JSON, so that the API can grow
//! without changing this interface.

#[doc(hidden)]
pub use abi_stable;
pub use abi_stable::std_types::{RStr, RString};
use abi_stable::{
    StableAbi, declare_root_module_statics, library::RootModule, package_version_strings,
    sabi_types::VersionStrings,
};

/// The table of functions that is a plugin's only export. None of the functions may unwind.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = PluginModuleRef)))]
pub struct PluginModule {
    /// Returns the plugin's spec as JSON.
    ///
    /// The host calls this before the first `call`. It may call it again at any time and on any
    /// thread, even while calls are running.
    pub describe: extern "C" fn() -> RString,

    /// Handles one JSON request, which names its method, and returns a JSON reply.
    ///
    /// This function may block, and may run on several threads at once. `request` is valid only
    /// until the function returns.
    #[sabi(last_prefix_field)]
    pub call: extern "C" fn(request: RStr<'_>, host: Host) -> RString,
}

impl RootModule for PluginModuleRef {
    declare_root_module_statics! {PluginModuleRef}
    const BASE_NAME: &'static str = "zmcp_plugin";
    const NAME: &'static str = "zmcp_plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}

/// The handle through which a plugin calls back into the host. Each request and each reply is JSON.
///
/// The handle may be cloned, sent to other threads, and used after its call has ended.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Host {
    call_id: u64,
    callback: extern "C" fn(call_id: u64, request: RStr<'_>) -> RString,
}

impl Host {
    /// Creates a handle that passes `call_id` to `callback` with each request. The callback may be
    /// invoked on any thread and at any time.
    pub fn new(call_id: u64, callback: extern "C" fn(u64, RStr<'_>) -> RString) -> Self {
        Self { call_id, callback }
    }

    /// Sends a request, and blocks until the host replies. The reply to an unknown request is
    /// `null`.
    pub fn request(&self, request: &str) -> RString {
        (self.callback)(self.call_id, request.into())
    }
}

/// Exports a [`PluginModule`] from a `cdylib`.
///
/// This macro replaces abi_stable's `#[export_root_module]`, which only works in a crate that
/// depends on abi_stable directly.
#[macro_export]
macro_rules! export_plugin_module {
    ($module:expr) => {
        const _: () = {
            use $crate::abi_stable::{library, prefix_type::PrefixTypeTrait};

            extern "C" fn construct() -> library::RootModuleResult {
                library::__call_root_module_loader(|| PrefixTypeTrait::leak_into_prefix($module))
            }

            // The name is abi_stable's `ROOT_MODULE_LOADER_NAME`.
            #[unsafe(export_name = "_1as_0lib_1header_0root_bmodule_bloader")]
            // SAFETY: `construct` returns a `PluginModuleRef`, as the header says.
            pub static HEADER: library::LibHeader = unsafe {
                library::LibHeader::from_constructor::<$crate::PluginModuleRef>(
                    construct,
                    library::CheckTypeLayout::Yes,
                )
            };
        };
    };
}
