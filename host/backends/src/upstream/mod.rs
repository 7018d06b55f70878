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
    /// That of the config file.
    folder: PathBuf,
    secrets: Vec<String>,
    cookies: Option<Arc<Jar>>,
    state: watch::Sender<State>,
    /// Has the connection tried or checked now.
    needed: Notify,
    retired: CancellationToken,
    stopping: CancellationToken,
}

/// Each call holds it for reading, so closing it waits for them.
type Link = Arc<RwLock<Option<Client>>>;

struct State {
    link: Option<Link>,
    /// The tools as it last listed them. They stay while it is down, since some clients list only once.
    tools: Option<Vec<Value>>,
    /// Why it is down.
    problem: Option<String>,
    /// Made from the two above, and replaced only when one of them changes.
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
    /// Hides the secrets that it is given, and its cookies.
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
            // The older revisions have no other kind of output.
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

    /// Where it is down, this waits for one more try.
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
