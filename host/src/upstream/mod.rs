//! Other MCP servers, whose tools zmcp calls for its own clients.

mod link;
mod set;
mod target;

use std::{path::PathBuf, sync::Arc};

use reqwest::cookie::{CookieStore, Jar};
use serde_json::Value;
pub use set::{Listing, UpstreamSet};
use tokio::sync::{Notify, RwLock, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    client::{CallError, Client, Relayed},
    config::{Endpoint, UpstreamConfig},
    mask::Mask,
    secrets::rule,
    text::Printable,
};

pub struct Upstream {
    pub name: String,
    pub config: UpstreamConfig,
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

#[derive(Default)]
struct State {
    link: Option<Link>,
    /// As it last listed them. They stay while it is down, since some clients list only once.
    tools: Option<Arc<Vec<Value>>>,
    problem: Option<String>,
    /// How many connections have failed or ended.
    failures: u64,
}

pub enum UpstreamFailure {
    /// The call did not run.
    Unavailable,
    /// The tool is no longer what the caller's snapshot says, so the call did not run.
    Changed,
    /// The call may have run.
    Lost,
    /// The upstream's own message.
    Refused(String),
    /// The capabilities that it needs of the client.
    Lacks(Value),
}

impl Upstream {
    /// Never retries, since the call may have started. Dropping the future cancels it.
    pub async fn call(
        &self,
        input_schema: &Value,
        call: Relayed,
    ) -> Result<Value, UpstreamFailure> {
        let calling = async {
            let link = self.connected().await.ok_or(UpstreamFailure::Unavailable)?;
            let client = link.read().await;
            let is_same = |tool: &Value| {
                tool["name"] == call.params["name"] && tool["inputSchema"] == *input_schema
            };
            if !self
                .state
                .borrow()
                .tools
                .iter()
                .any(|tools| tools.iter().any(is_same))
            {
                return Err(UpstreamFailure::Changed);
            }
            let client = client.as_ref().ok_or(UpstreamFailure::Unavailable)?;
            client.relay(call).await.map_err(|error| match error {
                CallError::Refused(message) => UpstreamFailure::Refused(message),
                CallError::Lacks(capabilities) => UpstreamFailure::Lacks(capabilities),
                CallError::Lost => {
                    tracing::warn!(
                        "the upstream `{}` gave no answer to a call",
                        Printable(&self.name)
                    );
                    self.needed.notify_one();
                    UpstreamFailure::Lost
                }
            })
        };
        self.stopping
            .run_until_cancelled(calling)
            .await
            .unwrap_or(Err(UpstreamFailure::Lost))
    }

    /// Hides the secrets that it is given, and its cookies.
    pub fn mask(&self) -> Mask {
        Mask::default()
            .hiding(&self.secrets)
            .hiding(self.secret_cookies())
    }

    pub fn secret_cookies(&self) -> Vec<String> {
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
