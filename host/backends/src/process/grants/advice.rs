//! Says what the sandbox has refused, and gives the line of the config that would grant it.
//!
//! A key replaces what a plugin declares, so each line also has all that is granted already.

use std::path::Path;

use zmcp_common::hosts::HostList;
use zmcp_config::{NetworkGrant, quote_key, quote_list};
use zmcp_plugin_api::wire::Access;
use zmcp_sandbox::{Denial, Gap};

use super::{Grant, Grants, Origin, verdict::Verdict};
use crate::process::scratch::WorkerFolder;

const WHOLE_NETWORK: &str = "network = true";

impl Grants {
    /// Returns `None` if no grant would have changed anything. Blocks.
    pub fn explain_denial(&self, denial: &Denial) -> Option<String> {
        let (action, fix) = match denial {
            Denial::Read(path) => (
                format!("read {}", path.display()),
                self.fix_for_path(Access::Read, path),
            ),
            Denial::Write { path, needs } => (
                format!("change {}", path.display()),
                self.fix_for_path(Access::Write, needs),
            ),
            Denial::Missing(path) => {
                let real = std::env::home_dir()?.join(path.strip_prefix(WorkerFolder::HOME).ok()?);
                let variables = quote_list(self.variable_names().into_iter().chain(["HOME"]));
                let action = format!(
                    "see {}, because its HOME is a private folder",
                    real.display()
                );
                real.exists()
                    .then(|| (action, self.fix(&format!("env = {variables}"))))?
            }
            Denial::Programs => ("start a program".to_owned(), self.fix("programs = true")),
            Denial::Socket => (
                "open a socket other than TCP to its proxy, as for UDP or its own DNS lookup"
                    .to_owned(),
                self.fix(WHOLE_NETWORK),
            ),
            Denial::UnixSocket(path) => (
                format!("connect to {}", path.display()),
                self.fix(WHOLE_NETWORK),
            ),
            Denial::DirectConnection(address) => (
                format!(
                    "connect to {address} directly, since a list of hosts works only through the proxy in HTTPS_PROXY"
                ),
                match &self.network {
                    NetworkGrant::Hosts(hosts)
                        if hosts.0.iter().any(|listed| {
                            [address.to_string(), address.ip().to_string()]
                                .contains(&listed.to_string())
                        }) =>
                    {
                        let other = self.fix(WHOLE_NETWORK);
                        format!(
                            "That address is listed, so an HTTP client need only use the proxy, which Go's skips for loopback. Any other client needs the whole network. {other}"
                        )
                    }
                    _ => self.fix(WHOLE_NETWORK),
                },
            ),
            Denial::TooManyConnections(limit) => (
                format!("have more than {limit} connections at a time"),
                "Have its calls share fewer connections.".to_owned(),
            ),
            Denial::Host { host, port } => {
                let entries = match (host.as_str(), port) {
                    ("localhost", _) => {
                        vec![format!("localhost:{port}"), format!("127.0.0.1:{port}")]
                    }
                    (_, 80 | 443) => vec![host.clone()],
                    _ => vec![format!("{host}:{port}")],
                };
                (format!("reach {host}:{port}"), self.fix_for_hosts(&entries))
            }
            Denial::PrivateAddress { host, address } => (
                format!("reach {host} at the private address {address}"),
                self.fix_for_hosts(&[address.to_string()]),
            ),
        };
        Some(format!("{} may not {action}. {fix}", self.subject()))
    }

    /// For a failure that looks like a denial, where nothing says what was refused. Blocks.
    pub fn explain_grants(&self, gaps: &[Gap]) -> String {
        let hint = match cfg!(target_os = "linux") {
            true => " With ZMCP_LOG=debug, zmcp names what is refused and gives that line.",
            false => "",
        };
        format!(
            "{} is granted {}. A key under {} in zmcp.toml replaces its value here, so to grant more, copy the whole value and add to it.{hint}",
            self.subject(),
            self.describe(gaps),
            self.table()
        )
    }

    pub(super) fn line_with_path(&self, access: Access, more: &Path) -> String {
        let paths = self
            .granted(access)
            .filter(|granted| *granted != more)
            .chain([more]);
        format!(
            "{} = {}",
            key_of(access),
            quote_list(paths.map(Path::display))
        )
    }

    fn fix_for_path(&self, access: Access, path: &Path) -> String {
        let is_process = |name: &str| name.ends_with("self") || name.parse::<u32>().is_ok();
        let in_proc = path
            .strip_prefix("/proc")
            .ok()
            .and_then(|rest| rest.iter().next()?.to_str());
        if in_proc.is_some_and(is_process) {
            return "A process's own files cannot be granted by their path.".to_owned();
        }
        let (path, origin) = (path.to_owned(), Origin::Operator);
        let grant = Grant {
            path,
            access,
            origin,
        };
        let key = key_of(access);
        match self.verdict(&grant) {
            Verdict::Fine => self.fix(&self.line_with_path(access, &grant.path)),
            Verdict::Risky(reason) | Verdict::Withheld(reason) | Verdict::Refused(reason) => {
                format!(
                    "That takes {key} access to {}, which {reason}.",
                    grant.path.display()
                )
            }
        }
    }

    fn fix_for_hosts(&self, more: &[String]) -> String {
        let mut hosts = match &self.network {
            NetworkGrant::Hosts(HostList(hosts)) => hosts.clone(),
            NetworkGrant::Any => Vec::new(),
        };
        for host in more.iter().flat_map(|host| host.parse()) {
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        self.fix(&format!("network = {}", quote_list(hosts)))
    }

    fn fix(&self, line: &str) -> String {
        format!(
            "To allow it, put this under {} in zmcp.toml: {line}",
            self.table()
        )
    }

    fn table(&self) -> String {
        format!("[{}s.{}]", self.kind, quote_key(&self.name))
    }
}

pub(super) fn key_of(access: Access) -> &'static str {
    match access {
        Access::Read => "read",
        Access::Write => "write",
    }
}
