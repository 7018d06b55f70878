//! Makes a plugin's crate, builds it, and puts its library or a script in place.

pub mod bundled;
mod cargo;
mod place;
mod scaffold;

pub use cargo::{Source, SourceKind};
pub use place::{Staged, remove};
pub use scaffold::create;
