//! Decides whether each granted path is allowed, and remarks on those that look mistaken.

use std::{
    fs,
    path::{self, Path},
    sync::LazyLock,
};

use regex::Regex;
use zmcp_common::os;
use zmcp_plugin_api::wire::Access;

use super::{Grant, Grants, Origin, advice::key_of};

/// Whether a grant is allowed. A reason is a phrase about the path: "is not an absolute path".
pub enum Verdict {
    Fine,
    Risky(String),
    /// The operator could grant it.
    Withheld(String),
    Refused(String),
}

impl Grants {
    /// Returns warnings about what is refused, and about configured paths that look risky or
    /// mistaken. Blocks.
    pub fn remarks(&self) -> Vec<String> {
        if !self.is_sandboxed {
            return Vec::new();
        }
        let mut remarks: Vec<String> = (self.all_paths())
            .filter_map(|grant| self.remark_on(&grant))
            .collect();
        let invalid_hosts = self.invalid_hosts.iter();
        remarks.extend(invalid_hosts.map(|reason| format!("it may not reach {reason}")));
        if !self.network.is_none() && self.network_mode() == zmcp_sandbox::Network::None {
            remarks.push(
                "it has no network, because a list of hosts needs zmcp's feature `host-lists`"
                    .to_owned(),
            );
        }
        remarks
    }

    fn remark_on(&self, grant: &Grant) -> Option<String> {
        let (path, key) = (grant.path.display(), key_of(grant.access));
        Some(match self.verdict(grant) {
            Verdict::Fine | Verdict::Risky(_) if self.is_missing_file(grant) => format!(
                "it may write {path}, which does not exist and is named like a file; to let it create the file, grant its folder, {folder:?}, or if it is a folder, end it with a slash",
                folder = grant.path.parent().unwrap_or(&grant.path)
            ),
            Verdict::Fine
                if grant.origin == Origin::Operator
                    && grant.access == Access::Read
                    && !grant.path.exists() =>
            {
                format!("it may read {path}, which does not exist")
            }
            Verdict::Fine => return None,
            Verdict::Risky(risk)
                if self.is_writing_around_secrets && self.is_writable_around_secrets(grant) =>
            {
                format!(
                    "it may write {path}, as configured, although that {risk}; the stored secrets are left out, so it cannot add or remove files directly in the folders above {}",
                    self.secret_store[0].display()
                )
            }
            Verdict::Risky(risk) => {
                format!("it may {key} {path}, as configured, although that {risk}")
            }
            Verdict::Refused(reason) => format!("it may not {key} {path}, which {reason}"),
            Verdict::Withheld(reason) => format!(
                "it may not {key} {path}, which {reason}; to allow it, set `{}` in zmcp.toml: {}",
                self.setting(key),
                self.line_with_path(grant.access, &grant.path)
            ),
        })
    }

    /// Whether a writable path is missing and looks like a file. It must not be created as a
    /// folder, which would stop any program from creating the file.
    pub(super) fn is_missing_file(&self, grant: &Grant) -> bool {
        grant.access == Access::Write
            && !grant.path.exists()
            && Some(&grant.path) != self.data_dir.as_ref()
            && is_named_like_a_file(&grant.path)
    }

    pub(super) fn allows(&self, grant: &Grant) -> bool {
        matches!(self.verdict(grant), Verdict::Fine | Verdict::Risky(_))
    }

    pub(super) fn verdict(&self, grant: &Grant) -> Verdict {
        if !grant.path.is_absolute() {
            return Verdict::Refused("is not an absolute path".to_owned());
        }
        if grant.origin == Origin::Operator && self.has_writable_link(&grant.path, 0) {
            return Verdict::Refused(
                "goes through a link that the plugin can change; give the real path".to_owned(),
            );
        }
        let real = os::real_path(&grant.path);
        if self
            .secret_store
            .iter()
            .any(|store| real.starts_with(store))
        {
            return Verdict::Refused(
                "holds the stored secrets; list each one that it needs in `env`".to_owned(),
            );
        }
        match (self.protected_in(&real, grant.access), grant.origin) {
            (None, _) => Verdict::Fine,
            (Some(what), Origin::Operator) => Verdict::Risky(format!("reaches {what}")),
            (Some(what), Origin::Plugin) => Verdict::Withheld(format!("reaches {what}")),
        }
    }

    /// Whether secrets are stored inside a writable folder. Leaving them out of that grant stops the
    /// plugin from adding files to the folder, so it is done only once there are any.
    pub(super) fn writes_around_secrets(&self) -> bool {
        self.paths
            .iter()
            .any(|grant| self.is_writable_around_secrets(grant))
            && self.secret_store[0].exists()
    }

    fn is_writable_around_secrets(&self, grant: &Grant) -> bool {
        let holds = |store: &path::PathBuf| store.starts_with(os::real_path(&grant.path));
        grant.access == Access::Write && self.secret_store.iter().any(holds)
    }

    pub(super) fn protected_in(&self, real: &Path, access: Access) -> Option<&'static str> {
        if let Some((_, what)) = self
            .protected
            .iter()
            .find(|(protected, _)| protected.starts_with(real) || real.starts_with(protected))
        {
            return self
                .data_dir
                .as_ref()
                .is_none_or(|own| !real.starts_with(os::real_path(own)))
                .then_some(what);
        }
        // A plugin's file may be a link into the folder that it is built in.
        let mut libraries = self
            .plugin_folders
            .iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        let is_reached = |library: fs::DirEntry| {
            library.path().read_link().is_ok_and(|to| {
                os::real_path(&library.path().with_file_name("").join(to)).starts_with(real)
            })
        };
        (access == Access::Write && libraries.any(is_reached)).then_some("a plugin's library")
    }

    pub fn can_write(&self, path: &Path) -> bool {
        let written = self
            .paths
            .iter()
            .filter(|grant| grant.access == Access::Write);
        (written.map(|grant| &grant.path).chain(&self.data_dir))
            .any(|own| os::real_path(path).starts_with(os::real_path(own)))
    }

    /// Whether resolving `path` follows a symlink in a folder that the plugin can write to.
    pub fn has_writable_link(&self, path: &Path, depth: usize) -> bool {
        let mut links = path
            .ancestors()
            .filter_map(|step| Some((step.parent()?, step.read_link().ok()?)));
        links.any(|(folder, target)| {
            depth > os::MAX_LINKS
                || self.can_write(folder)
                || self.has_writable_link(&folder.join(target), depth + 1)
        })
    }
}

/// True for `a.db-wal` and `.netrc`. False for `cache`, `.myapp`, `conf.d`, `v1.2` and `my.store/`.
fn is_named_like_a_file(path: &Path) -> bool {
    static FILE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x)
            # An extension with a letter, which a rotated log's number may follow.
            [^/]\.[^./]*[A-Za-z][^./]*(\.[0-9]+)?$
            # What SQLite keeps beside a database, whose own name may have no extension.
            | -(journal|shm|wal)$
            # Well-known files in a home folder.
            | /\.(env|zshenv|[^/]*(credentials|gitconfig|history|ignore|pass|profile|rc))$
            | /\.[^/]+/(authorized_keys|config|credentials|known_hosts)$";
        Regex::new(pattern).expect("a valid pattern")
    });
    let path = path.to_string_lossy().replace(path::is_separator, "/");
    FILE.is_match(&path) && !path.ends_with(".d")
}
