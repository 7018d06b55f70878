//! The [`Backend`] trait, the [`Catalog`] of what the backends offer, and the one pipeline that every
//! call to a backend goes through. It knows neither the transports nor which kinds of backend exist.

pub mod audit;
mod backend;
mod call;
mod caller;
pub mod catalog;
mod client_name;
mod hooks;
#[cfg(feature = "metrics")]
pub mod metrics;
/// Without the `metrics` feature nothing could read the metrics, so none are kept.
#[cfg(not(feature = "metrics"))]
pub mod metrics {
    pub fn count_call(_tool: &str, _error_code: Option<&str>, _duration: std::time::Duration) {}

    pub fn count_worker_start(_plugin: &str, _is_restart: bool) {}
}
mod subscriptions;
mod virtual_tool;

pub use backend::{
    Backend, Deadline, Exposed, Observer, Offer, Operation, Profile, Rejected, Request, Response,
    Values,
};
pub use call::{Asked, Call, Client, Pipeline, Reference, Reply, TaskHost};
pub use caller::{Caller, Identity};
pub use catalog::Catalog;
pub use client_name::ClientName;
pub use hooks::{Hooks, RawCall};
pub use subscriptions::Subscription;
