//! Installs packages from npm and PyPI, and finds the interpreters that run them.

mod environment;
mod npm;
pub(crate) mod runtime;
mod spec;
pub(crate) mod strip_types;
mod tool;
mod uv;

pub(crate) use environment::{Environment, Requirements};
pub use spec::{Package, Registry};
