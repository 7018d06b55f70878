//! Another MCP server as a backend: an upstream, a package or a script plugin. It is listed from a
//! cache, and started by its first call.

mod call;
mod callers;
mod connection;
mod definition;
pub(crate) mod entry;
mod launch;
mod lifecycle;
mod links;
mod listing;
mod program;
mod questions;
mod result;
mod roots;
mod upstreams;

use std::{
    any::Any,
    sync::{Arc, Weak},
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use reqwest::cookie::{CookieStore, Jar};
use tokio::sync::{Notify, watch};
use zmcp_client::{Subscriptions, oauth::Account};
use zmcp_common::secrets::{Mask, rule};
use zmcp_pipeline::{Backend, Caller, Offer, Profile, Request, Response};
use zmcp_protocol::{CallError, ErrorKind};
use zmcp_sandbox::Gap;

use self::{definition::Reach, lifecycle::State, links::Links, questions::Parked};
use crate::{
    plugins::{Plugin, StartFailure, Summary},
    process::{Workers, backoff::Backoff},
};
pub(crate) use definition::Definition;
pub(crate) use listing::{Listing, ListingCache};
pub use upstreams::{UpstreamSet, as_if_enabled, pin, stored_folders};

pub struct McpServer {
    this: Weak<Self>,
    profile: Profile,
    definition: Definition,
    workers: Workers,
    state: Mutex<State>,
    /// Wakes the task that starts the server when no call does.
    wake: Arc<Notify>,
    /// `None` until the first crash.
    backoff: Mutex<Option<Backoff>>,
    cookies: Option<Arc<Jar>>,
    account: Option<Arc<Account>>,
    subscriptions: watch::Sender<Subscriptions>,
    /// The local client's roots, as it last gave them.
    roots: watch::Sender<serde_json::Value>,
    links: Mutex<Links>,
    parked: Parked,
}

impl Backend for McpServer {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.state.lock().offer.clone()
    }

    fn call<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        let stopped = || {
            ErrorKind::Stopped
                .failed("The server is stopping, so the call was ended. It may have run.")
        };
        let calling = self
            .workers
            .stopping
            .run_until_cancelled(self.relay(request));
        calling
            .map(move |response| response.unwrap_or_else(|| Err(stopped())))
            .boxed()
    }

    fn has_linked(&self, uri: &str, caller: &Caller) -> bool {
        self.links.lock().contains(uri, caller)
    }

    fn set_subscribed(&self, uri: &str, has_subscribers: bool) {
        let has_changed = self
            .subscriptions
            .send_if_modified(|uris| match has_subscribers {
                true => !uris.contains(uri) && uris.insert(uri.to_owned()),
                false => uris.remove(uri),
            });
        if has_changed {
            self.wake.notify_one();
        }
    }

    /// A server that was given no credentials has none to quote, so its errors pass unchanged.
    fn error_mask(&self) -> Option<Mask> {
        let has_secrets =
            !self.definition.secrets.is_empty() || !self.received_secrets().is_empty();
        has_secrets.then(|| self.mask())
    }
}

impl Plugin for McpServer {
    fn runs_as(&self, other: &dyn Plugin) -> bool {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        other.is_some_and(|other| other.definition == self.definition)
    }

    fn remarks(&self) -> Vec<String> {
        let remarks = self.definition.grants().map(|grants| grants.remarks());
        (remarks.iter().flatten())
            .map(|remark| self.definition.secrets.hide(remark).into_owned())
            .collect()
    }

    fn describe_access(&self, gaps: &[Gap]) -> String {
        let description = match &self.definition.reach {
            _ if !self.definition.table.enabled => "is disabled".to_owned(),
            Reach::Remote { .. } => "is a remote server".to_owned(),
            Reach::Program(program) if program.grants.is_sandboxed() || self.profile.kind == "plugin" => {
                format!("may use {}", program.grants.describe(gaps))
            }
            Reach::Unconfined(_) | Reach::Program(_) => {
                "is not confined, so it can do all that you can; to confine it, add `sandbox = true` and its grants to its table".to_owned()
            }
        };
        self.definition.secrets.hide(&description).into_owned()
    }

    fn grants(&self, gaps: &[Gap]) -> Option<Summary> {
        Some(
            self.definition
                .grants()?
                .summary(gaps, &self.definition.secrets),
        )
    }

    fn server_version(&self) -> Option<String> {
        self.state.lock().listing.as_ref()?.version.clone()
    }

    fn variables(&self) -> &[String] {
        &self.definition.variables
    }

    fn failure(&self) -> Option<StartFailure> {
        self.state.lock().problem.clone()
    }

    fn activate(&self) {
        self.start_supervising();
    }

    fn retire(&self) {
        self.stop_supervising();
    }

    fn refresh(&self, is_forced: bool) -> BoxFuture<'_, ()> {
        async move {
            if self.definition.table.enabled && (is_forced || self.is_stale()) {
                // A failure shows in the offer.
                let _ = self.connection().await;
            }
        }
        .boxed()
    }
}

impl McpServer {
    /// Reads the cache, and starts nothing. `provisional` is served if the cache has no listing for
    /// this definition. Blocks.
    pub(crate) fn new(
        definition: Definition,
        provisional: Option<Arc<Listing>>,
        workers: &Workers,
    ) -> Arc<Self> {
        let server = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            profile: definition.profile(),
            state: Mutex::new(State::new(&definition, provisional, workers)),
            workers: workers.clone(),
            wake: Arc::default(),
            backoff: Mutex::default(),
            cookies: definition.table.cookies.then(Arc::default),
            account: definition.account(),
            subscriptions: watch::Sender::default(),
            roots: watch::Sender::new(roots::none()),
            links: Mutex::default(),
            parked: Parked::default(),
            definition,
        });
        server.renew_offer(&mut server.state.lock());
        server
    }

    /// Returns a mask that hides this server's secrets, tokens and cookies.
    fn mask(&self) -> Mask {
        Mask::default()
            .hiding(self.definition.secrets.values())
            .hiding(self.received_secrets())
    }

    /// Returns the credentials that do not come from the config.
    fn received_secrets(&self) -> Vec<String> {
        let Reach::Remote { url, .. } = &self.definition.reach else {
            return Vec::new();
        };
        let cookies = self.cookies.as_ref().and_then(|jar| jar.cookies(url));
        cookies
            .iter()
            .flat_map(|header| header.to_str().unwrap_or_default().split("; "))
            .filter_map(|cookie| cookie.split_once('='))
            .filter(|(name, value)| rule::is_secret_cookie(name, value))
            .map(|(_, value)| value.to_owned())
            .chain(self.account.iter().flat_map(|account| account.secrets()))
            .collect()
    }
}
