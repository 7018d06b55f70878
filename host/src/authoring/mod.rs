//! Makes a plugin's crate, builds it, and puts its library in place.

mod cargo;
mod place;
mod scaffold;

pub use cargo::{Source, SourceKind};
pub use place::{add, remove};
pub use scaffold::create;
