//! Installs packages from npm and PyPI, and finds the interpreters that run them.

mod data;
mod environment;
mod npm;
pub(crate) mod runtime;
mod spec;
pub(crate) mod strip_types;
mod tool;
mod uv;

pub(crate) use environment::{Environment, Installer, Requirements};
pub use spec::{Package, Registry};

/// Returns the paths in a folder, or none if it cannot be listed. Blocks.
fn entries<P: AsRef<std::path::Path>>(
    folder: P,
) -> impl Iterator<Item = std::path::PathBuf> + use<P> {
    let listed = std::fs::read_dir(folder).into_iter().flatten().flatten();
    listed.map(|entry| entry.path())
}
