//! Writes a new plugin, fetches and builds one, and puts its library or script in place.

mod build;
pub mod bundled;
mod origin;
mod place;
mod scaffold;
mod sdk;
mod source;
mod workspace;

pub use build::BuildOptions;
pub use origin::Origin;
pub use place::{Staged, files_of, installed, installed_name, is_plain_name, remove};
pub use scaffold::{Language, create};
pub use source::{Fetched, Source, SourceOptions};
