//! Turns a plugin's grants into the sandbox rules for one worker.

use std::{
    fs,
    path::{Path, PathBuf},
};

use zmcp_common::os;
use zmcp_plugin_api::{files, wire::Access};
use zmcp_sandbox::{Binding, Confinement, Network, Purpose};

use super::{Grant, Grants};

impl Grants {
    /// Blocks.
    pub fn create_missing_folders(&self) {
        for grant in &self.paths {
            if grant.access == Access::Write
                && !grant.path.exists()
                && self.allows(grant)
                && !self.is_missing_file(grant)
            {
                let _ = fs::create_dir_all(&grant.path);
            }
        }
    }

    /// Returns the paths to watch, so that the worker is replaced when its rules no longer fit
    /// them. Call this before [`Grants::confinement`]. Blocks.
    pub fn bindings(&self) -> Vec<Binding> {
        if !self.is_sandboxed || cfg!(windows) {
            return Vec::new();
        }
        let granted = self.all_paths().map(|grant| match grant.access {
            Access::Read => (grant.path, Purpose::Read),
            Access::Write => (grant.path, Purpose::Write),
        });
        let system = zmcp_sandbox::replaceable_system_files(self.network_mode()).iter();
        let readable = system.map(PathBuf::from).chain(self.ignore_files());
        let mut watched: Vec<_> = (self
            .data_dir
            .iter()
            .map(|own| (own.clone(), Purpose::Write)))
        .chain(granted)
        .chain(readable.map(|path| (path, Purpose::Read)))
        .chain(
            self.around_secrets()
                .into_iter()
                .map(|folder| (folder, Purpose::Entries)),
        )
        .collect();
        watched.dedup();
        (watched
            .into_iter()
            .map(|(path, purpose)| Binding::of(path, purpose)))
        .collect()
    }

    /// Builds the sandbox rules. Symlinks are resolved again for each worker, since the previous
    /// worker may have changed them. Blocks.
    pub fn confinement(&self, own_folder: Option<&Path>) -> Option<Confinement> {
        if !self.is_sandboxed {
            return None;
        }
        let own_folder = own_folder.map(os::real_path);
        // Servers create HTTP clients that they may never use, and those fail without the certificates.
        let network = match self.network_mode() {
            Network::None if self.runs_interpreter => Network::Proxy,
            granted => granted,
        };
        let system = zmcp_sandbox::system_paths(network, self.may_execute()).into_iter();
        let mut read: Vec<PathBuf> = (system.flat_map(|path| os::canonical(path.as_ref())))
            .filter(|real| self.protected_in(real, Access::Read).is_none())
            .collect();
        // If one is replaced by a symlink, the worker rejects it when it enters the sandbox.
        read.extend(
            self.ignore_files()
                .into_iter()
                .filter(|file| file.is_file()),
        );
        let mut write: Vec<PathBuf> = own_folder.iter().cloned().collect();
        write.extend(self.data_dir.as_deref().map(os::real_path));
        for grant in self.all_paths() {
            let Ok(real) = os::canonical(&grant.path) else {
                continue;
            };
            // Check both the written and the resolved path, in case a symlink changed in between.
            let resolved = Grant {
                path: real,
                ..grant
            };
            if self.allows(&grant) && (resolved.path == grant.path || self.allows(&resolved)) {
                match grant.access {
                    Access::Read => read.push(resolved.path),
                    Access::Write => write.push(resolved.path),
                }
            }
        }
        let store = || self.secret_store.to_vec();
        Some(Confinement {
            read,
            write,
            unreadable: store(),
            unwritable: self.writes_around_secrets().then(store).unwrap_or_default(),
            own_folder,
            network: self.network_mode(),
            programs: self.may_execute(),
            is_single_process: self.runs_interpreter && !self.programs,
            runs_untrusted_code: self.runs_untrusted_code,
            reports_denials: self.reports_denials,
            proxy: None,
            broker_channel: None,
        })
    }

    /// Returns the ignore files above each folder that the plugin may read. They say what in that
    /// folder is private, and [`files::list`] lists nothing unless it can read them.
    fn ignore_files(&self) -> Vec<PathBuf> {
        let readable = (self.paths.iter())
            .filter(|grant| !self.runs_untrusted_code && grant.path.is_dir() && self.allows(grant));
        readable
            .flat_map(|grant| files::enclosing_ignore_files(&os::real_path(&grant.path)))
            .collect()
    }

    /// Returns the folders that are granted entry by entry, in order to leave out the stored secrets.
    /// For a folder that is still granted whole, it returns the store, whose arrival ends that.
    fn around_secrets(&self) -> Vec<PathBuf> {
        let (mut folders, is_write_split) = (Vec::new(), self.writes_around_secrets());
        for grant in self.paths.iter().filter(|grant| self.allows(grant)) {
            let granted = os::real_path(&grant.path);
            let inside = self
                .secret_store
                .iter()
                .filter(|store| store.starts_with(&granted));
            if grant.access == Access::Write && !is_write_split {
                folders.extend(inside.cloned());
                continue;
            }
            let is_between = |folder: &&Path| {
                folder.starts_with(&granted) && !folder.starts_with(&self.secret_store[0])
            };
            let above = inside.flat_map(|store| store.ancestors());
            folders.extend(above.filter(is_between).map(Path::to_owned));
        }
        folders.sort();
        folders
    }
}
