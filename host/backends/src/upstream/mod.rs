//! Other MCP servers, whose tools zmcp calls for its own clients.

mod call;
mod link;
mod set;
mod target;

use std::{path::PathBuf, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use reqwest::cookie::{CookieStore, Jar};
use serde_json::Value;
use tokio::sync::{Notify, RwLock, watch};
use tokio_util::sync::CancellationToken;
use zmcp_client::Client;
use zmcp_common::{
    limits::Buffers,
    problem::Problem,
    secrets::{Mask, rule},
};
use zmcp_config::{Endpoint, UpstreamConfig};
use zmcp_pipeline::{Backend, Offer, Profile, Rejected, Request, Response};
use zmcp_protocol::{CallError, ErrorKind, ToolSpec};

pub use set::UpstreamSet;

pub struct Upstream {
    profile: Profile,
    config: UpstreamConfig,
    buffers: Arc<Buffers>,
    /// The folder that contains the config file.
    folder: PathBuf,
    secrets: Vec<String>,
    cookies: Option<Arc<Jar>>,
    state: watch::Sender<State>,
    /// Wakes the connector to reconnect, or to check the connection, at once.
    needed: Notify,
    retired: CancellationToken,
    stopping: CancellationToken,
}

/// A connection. Each call holds the read lock, so closing it waits for the calls.
type Link = Arc<RwLock<Option<Client>>>;

struct State {
    link: Option<Link>,
    /// The last list of tools. It is kept while the upstream is down, since some clients list only
    /// once.
    tools: Option<Vec<Value>>,
    /// Why it is down.
    problem: Option<String>,
    /// Built from `tools` and `problem`, and replaced only when one of them changes.
    offer: Arc<Offer>,
    /// How many connections have failed or ended.
    failures: u64,
}

impl Backend for Upstream {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.state.borrow().offer.clone()
    }

    fn call<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        let stopped = || {
            ErrorKind::Stopped
                .failed("The server is stopping, so the call was ended. It may have run.")
        };
        let calling = self.stopping.run_until_cancelled(self.relay(request));
        calling
            .map(move |response| response.unwrap_or_else(|| Err(stopped())))
            .boxed()
    }

    fn error_mask(&self) -> Option<Mask> {
        Some(self.mask())
    }
}

impl Upstream {
    /// Returns a mask that hides this upstream's secrets and cookies.
    fn mask(&self) -> Mask {
        Mask::default()
            .hiding(&self.secrets)
            .hiding(self.secret_cookies())
    }

    /// Makes a new offer from the tools and the problem in `state`.
    fn renew_offer(&self, state: &mut State) {
        let mask = self.mask();
        let tool = |listed: &Value| {
            let mut masked = listed.clone();
            mask.descriptions(&mut masked);
            let mut spec: ToolSpec = Offer::parse(&masked)?;
            // Older revisions allow only objects as output schemas.
            spec.output_schema
                .take_if(|schema| schema["type"] != "object");
            if spec
                .other
                .shift_remove("execution")
                .is_some_and(|execution| execution["taskSupport"] == "required")
            {
                let reason = "it runs only as a task, which zmcp does not support".to_owned();
                return Err(Rejected {
                    name: spec.name,
                    reason,
                });
            }
            Ok(spec)
        };
        let Profile { name, file, .. } = &self.profile;
        let down = |reason| {
            Problem::new(
                file,
                format!("the upstream `{name}` is down, and is tried again: {reason}"),
            )
        };
        state.offer = Arc::new(Offer {
            tools: state.tools.iter().flatten().map(tool).collect(),
            is_pending: state.tools.is_none(),
            problems: state.problem.iter().map(down).collect(),
            ..Offer::default()
        });
    }

    fn secret_cookies(&self) -> Vec<String> {
        let cookies = self
            .cookies
            .as_ref()
            .and_then(|jar| match self.config.endpoint() {
                Ok(Endpoint::Web { url, .. }) => jar.cookies(&url),
                _ => None,
            });
        cookies
            .iter()
            .flat_map(|header| header.to_str().unwrap_or_default().split("; "))
            .filter_map(|cookie| cookie.split_once('='))
            .filter(|(name, value)| rule::is_secret_cookie(name, value))
            .map(|(_, value)| value.to_owned())
            .collect()
    }

    /// Returns the connection. If the upstream is down, waits for one more connection attempt.
    async fn connected(&self) -> Option<Link> {
        let mut state = self.state.subscribe();
        let failures = match &*state.borrow() {
            State {
                link: Some(link), ..
            } => return Some(link.clone()),
            down => down.failures,
        };
        self.needed.notify_one();
        let tried = state.wait_for(|state| state.link.is_some() || state.failures > failures);
        self.retired
            .run_until_cancelled(tried)
            .await?
            .ok()?
            .link
            .clone()
    }

    fn describe(&self, error: &anyhow::Error) -> String {
        self.mask()
            .text(&format!("{error:#}").replace('\n', " | "))
            .into_owned()
    }
}
