//! The [`Backend`] trait, the [`Catalog`] of what the backends offer, and the one pipeline that every
//! call to a backend goes through. It knows neither the transports nor which kinds of backend exist.

pub mod audit;
mod backend;
mod call;
mod caller;
pub mod catalog;
mod hooks;
pub mod metrics;
mod virtual_tool;

pub use backend::{
    Backend, Deadline, Observer, Offer, Operation, Profile, Rejected, Request, Response, Values,
};
pub use call::{Asked, Call, Client, Pipeline, Reference, Reply};
pub use caller::{Caller, Identity};
pub use catalog::Catalog;
pub use hooks::{Hooks, RawCall};
