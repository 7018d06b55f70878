//! Turns a [`Confinement`] into a profile for Seatbelt, the sandbox of macOS.
//!
//! It does no I/O, so that it is tested on every system.

#[cfg(test)]
mod tests;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{Confinement, Network};

/// macOS checks a server's certificate in these services.
const CERTIFICATE_CHECKS: &str = r#"(allow mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.trustd.agent"))"#;

const WHOLE_NETWORK: &str = r#"(allow network-bind network-inbound network-outbound)
(allow system-socket (socket-domain AF_UNIX) (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow sysctl-read (sysctl-name-prefix "net.routetable."))
(allow mach-lookup (global-name-prefix "com.apple.SystemConfiguration.") (global-name "com.apple.dnssd.service") (global-name "com.apple.networkd") (global-name "com.apple.ocspd"))"#;

/// Python's `multiprocessing` needs the last two.
const OTHER_PROCESSES: &str = r#"(allow process-fork)
(allow ipc-posix-sem)
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_"))"#;

/// What a worker needs in order to start, besides its grants. The paths are canonical.
pub struct Essentials<'a> {
    pub program: &'a Path,
    pub library: Option<&'a Path>,
    pub working_folder: &'a Path,
}

/// The rules name each path as a parameter, so that no path can be taken for a rule.
pub struct Profile {
    rules: String,
    paths: Vec<PathBuf>,
}

impl Profile {
    pub fn new(confinement: &Confinement, essentials: &Essentials) -> Self {
        let mut profile = Self {
            rules: include_str!("always.sb").to_owned(),
            paths: Vec::new(),
        };
        profile.allow_files(confinement, essentials);
        profile.allow_network(confinement);
        profile.allow_programs(confinement);
        profile.withhold(confinement);
        profile
    }

    /// Returns the options of `sandbox-exec`.
    pub fn into_arguments(self) -> Vec<OsString> {
        let parameters = self.paths.into_iter().enumerate().map(|(number, path)| {
            let mut option = OsString::from(format!("-DPATH_{number}="));
            option.push(path);
            option
        });
        (["-p".into(), self.rules.into()].into_iter())
            .chain(parameters)
            .collect()
    }

    fn allow_files(&mut self, confinement: &Confinement, essentials: &Essentials) {
        const READING: &str = "allow file-read* file-map-executable";
        let own = [essentials.program].into_iter().chain(essentials.library);
        self.on_paths(READING, "literal", own);
        self.on_paths("allow process-exec", "literal", [essentials.program]);
        // `getcwd` opens the folder.
        self.on_paths("allow file-read*", "literal", [essentials.working_folder]);
        self.on_paths(READING, "subpath", readable(confinement));
        self.on_paths("allow file-write* file-link", "subpath", &confinement.write);
    }

    fn allow_network(&mut self, confinement: &Confinement) {
        match (confinement.network, confinement.proxy) {
            (Network::Any, _) => self.add(&[CERTIFICATE_CHECKS, WHOLE_NETWORK].join("\n")),
            (Network::Proxy, Some(proxy)) => {
                let port = proxy.port();
                self.add(CERTIFICATE_CHECKS);
                self.add(&format!(
                    r#"(allow network-outbound (remote tcp "localhost:{port}"))"#
                ));
            }
            (Network::Proxy | Network::None, _) => {}
        }
    }

    fn allow_programs(&mut self, confinement: &Confinement) {
        if !confinement.programs {
            return;
        }
        self.on_paths("allow process-exec", "subpath", readable(confinement));
        if !confinement.is_single_process {
            self.add(OTHER_PROCESSES);
        }
        if let Some(folder) = &confinement.own_folder {
            let inside = self.filter("subpath", folder);
            self.add("(allow system-socket (socket-domain AF_UNIX))");
            self.add(&format!(
                "(allow network-bind network-inbound (local unix-socket {inside}))"
            ));
            self.add(&format!(
                "(allow network-outbound (remote unix-socket {inside}))"
            ));
        }
    }

    /// Seatbelt goes by names, where Landlock goes by inodes. So it must also refuse two renames: of a
    /// folder above something hidden, which would give that a new name, and of a granted path itself,
    /// in whose place a link could widen the next worker's grant.
    fn withhold(&mut self, confinement: &Confinement) {
        let hidden = confinement.unreadable.iter().chain(&confinement.unwritable);
        self.on_paths(
            "deny file-read* file-map-executable process-exec file-write* file-link file-clone",
            "subpath",
            hidden.clone(),
        );
        let is_writable = |path: &Path| confinement.write.iter().any(|root| path.starts_with(root));
        let above_hidden = hidden.flat_map(|path| path.ancestors().skip(1));
        let outermost = (confinement.write.iter().map(PathBuf::as_path))
            .filter(|root| !root.parent().is_some_and(is_writable));
        let pinned = above_hidden
            .filter(|path| is_writable(path))
            .chain(outermost);
        self.on_paths("deny file-write-unlink", "literal", pinned);
        self.add("(deny file-write-setugid)");
        if confinement.runs_untrusted_code {
            // With either, it could keep its folder from being removed.
            self.add("(deny file-write-flags file-write-acl)");
        }
    }

    /// Adds a rule for some paths. With none it adds nothing, since a rule with no filter matches all.
    fn on_paths(
        &mut self,
        action: &str,
        kind: &str,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) {
        let filters =
            Vec::from_iter((paths.into_iter()).map(|path| self.filter(kind, path.as_ref())));
        if !filters.is_empty() {
            self.add(&format!("({action} {})", filters.join(" ")));
        }
    }

    fn filter(&mut self, kind: &str, path: &Path) -> String {
        let known = self.paths.iter().position(|known| known == path);
        let number = known.unwrap_or_else(|| {
            self.paths.push(path.to_owned());
            self.paths.len() - 1
        });
        format!(r#"({kind} (param "PATH_{number}"))"#)
    }

    fn add(&mut self, rules: &str) {
        self.rules.extend([rules, "\n"]);
    }
}

fn readable(confinement: &Confinement) -> impl Iterator<Item = &PathBuf> {
    confinement.read.iter().chain(&confinement.write)
}
