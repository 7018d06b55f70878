//! An `[upstreams.NAME]` table.

use std::collections::BTreeMap;

use http::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;
use zmcp_common::{secrets::rule, units::Timeout};
use zmcp_protocol::WebTransport;

use super::values;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as [upstreams.orders]"
)]
pub struct UpstreamConfig {
    pub enabled: bool,
    url: Option<String>,
    transport: Option<WebTransport>,
    headers: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    pub cookies: bool,
    command: Vec<String>,
    env: BTreeMap<String, String>,
    pub client_name: Option<String>,
    pub client_version: Option<String>,
    pub timeout: Option<Timeout>,
    pub connect_timeout: Timeout,
    pub wait_at_start: Timeout,
    pub expose: Vec<String>,
    #[serde(deserialize_with = "values::prefix")]
    pub prefix: Option<String>,
    #[serde(deserialize_with = "values::scopes")]
    pub scopes: Vec<String>,
}

/// How an upstream is reached: at a URL, or by starting a program.
pub enum Endpoint<'a> {
    Web {
        url: Url,
        headers: HeaderMap,
        transport: Option<WebTransport>,
    },
    Program {
        command: &'a [String],
        env: &'a BTreeMap<String, String>,
    },
}

impl Default for UpstreamConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            url: None,
            transport: None,
            headers: BTreeMap::new(),
            query: BTreeMap::new(),
            cookies: false,
            command: Vec::new(),
            env: BTreeMap::new(),
            client_name: None,
            client_version: None,
            timeout: None,
            connect_timeout: Timeout::seconds(30),
            wait_at_start: Timeout::seconds(2),
            expose: Vec::new(),
            prefix: None,
            scopes: Vec::new(),
        }
    }
}

impl UpstreamConfig {
    /// Validates the connection keys. The error says which keys conflict, and never quotes a value.
    pub fn endpoint(&self) -> Result<Endpoint<'_>, String> {
        let has_web_keys = self.transport.is_some()
            || self.cookies
            || !self.headers.is_empty()
            || !self.query.is_empty();
        let mut url = match (&self.url, self.command.is_empty()) {
            (Some(_), false) | (None, true) => {
                return Err("give either `url` or `command`".to_owned());
            }
            (None, false) if has_web_keys => {
                return Err("`transport`, `headers`, `query` and `cookies` go with `url`; a `command` takes `env`".to_owned());
            }
            (None, false) => {
                return Ok(Endpoint::Program {
                    command: &self.command,
                    env: &self.env,
                });
            }
            (Some(_), true) if !self.env.is_empty() => {
                return Err("`env` goes with `command`".to_owned());
            }
            (Some(url), true) => {
                values::web_url(url).map_err(|reason| format!("`url`: {reason}"))?
            }
        };
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let header = |(name, value): (&String, &String)| {
            let parsed = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value.trim()).ok());
            parsed.ok_or_else(|| {
                format!("the header `{name}` needs a plain name, and a value on one line")
            })
        };
        let headers = self.headers.iter().map(header).collect::<Result<_, _>>()?;
        Ok(Endpoint::Web {
            url,
            headers,
            transport: self.transport,
        })
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let named = self.headers.iter().chain(&self.query).chain(&self.env);
        named
            .flat_map(|(name, value)| rule::in_value(name, value))
            .chain(self.url.iter().flat_map(|url| rule::in_value("url", url)))
            .chain(rule::in_command(&self.command))
            .collect()
    }
}
