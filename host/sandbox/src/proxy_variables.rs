//! The environment variables that name a proxy: the operator's own, and those that a worker gets.

use std::{ffi::OsString, fs, io, net::SocketAddr, path::Path};

/// The variables that hold a proxy's URL. Programs differ in which case they read.
const URL_VARIABLES: [&str; 3] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"];
const EXEMPTION_VARIABLE: &str = "NO_PROXY";

/// Node reads the other variables only if this is set.
const NODE_SWITCH: (&str, &str) = ("NODE_USE_ENV_PROXY", "1");

/// The operator's own proxies. An empty text means that there is none.
#[derive(Clone, Default, PartialEq)]
pub struct OuterProxies {
    pub all: String,
    pub http: String,
    pub https: String,
    /// The hosts that are reached without a proxy.
    pub exempt: String,
}

impl OuterProxies {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let read = |name: &str| {
            let values = [name, &name.to_lowercase()].map(&variable);
            values
                .into_iter()
                .flatten()
                .find(|value| !value.is_empty())
                .unwrap_or_default()
        };
        let [all, http, https] = URL_VARIABLES.map(read);
        let exempt = read(EXEMPTION_VARIABLE);
        Self {
            all,
            http,
            https,
            exempt,
        }
    }

    /// Returns these settings for a worker that makes its own connections. A URL with a password
    /// is left out, since the worker could send that anywhere.
    pub fn variables(&self) -> Vec<(String, OsString)> {
        let urls = URL_VARIABLES
            .into_iter()
            .zip([&self.all, &self.http, &self.https]);
        let mut set: Vec<_> = urls
            .filter(|(_, url)| !url.is_empty() && !url.contains('@'))
            .collect();
        if !set.is_empty() && !self.exempt.is_empty() {
            set.push((EXEMPTION_VARIABLE, &self.exempt));
        }
        set.into_iter()
            .flat_map(|(name, value)| in_both_cases(name, value))
            .collect()
    }
}

/// Returns the variables that send a worker's HTTP clients to zmcp's proxy, for every host.
pub fn proxy_variables(proxy: SocketAddr) -> Vec<(String, OsString)> {
    let url = format!("http://{proxy}");
    let urls = URL_VARIABLES
        .into_iter()
        .flat_map(|name| in_both_cases(name, &url));
    urls.chain(in_both_cases(EXEMPTION_VARIABLE, ""))
        .chain([(NODE_SWITCH.0.to_owned(), NODE_SWITCH.1.into())])
        .collect()
}

/// Writes a script into `folder` that makes `fetch` use the proxy in versions of Node that lack the
/// switch. Returns the option that loads it, for `NODE_OPTIONS`.
pub fn node_option(folder: &Path) -> io::Result<String> {
    let script = folder.join("node-proxy.cjs");
    fs::write(&script, include_str!("../node/proxy.cjs"))?;
    let escaped = script
        .to_string_lossy()
        .replace('\\', "\\\\")
        .replace('"', "\\\"");
    Ok(format!("--require \"{escaped}\""))
}

fn in_both_cases(name: &str, value: &str) -> [(String, OsString); 2] {
    [name.to_owned(), name.to_lowercase()].map(|name| (name, value.into()))
}
