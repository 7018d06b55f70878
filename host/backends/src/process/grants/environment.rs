//! The environment variables that a worker gets.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    io,
    path::{self, Path, PathBuf},
    sync::LazyLock,
};

use zmcp_common::os;
use zmcp_config::{Config, Environment, PluginConfig};
use zmcp_sandbox::{Confinement, Network};

use super::Grants;
use crate::process::scratch::WorkerFolder;

/// The variables with which OpenSSL, rustls, curl, git, Node and Python are given other
/// certificate authorities. Each holds a path or a list of paths.
const CERTIFICATE_VARIABLES: [&str; 6] = [
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

impl Grants {
    /// Returns a worker's whole environment. A later value replaces an earlier one. Blocks.
    pub fn environment(
        &self,
        folder: Option<&WorkerFolder>,
        confinement: Option<&Confinement>,
    ) -> io::Result<BTreeMap<String, OsString>> {
        static USER: LazyLock<Option<OsString>> = LazyLock::new(zmcp_sandbox::user_name);
        let mut variables = BTreeMap::new();
        let home = match confinement {
            // Servers that are not written for zmcp keep their data there.
            Some(_) if self.runs_interpreter => self.data_dir.clone(),
            Some(_) => folder.map(WorkerFolder::home),
            None => env::home_dir(),
        };
        variables.extend(
            home.iter()
                .flat_map(|home| each(zmcp_sandbox::HOME_VARIABLES, home)),
        );
        // Programs that find no name here would look in `/etc/passwd`.
        if (self.may_execute() || !self.is_sandboxed)
            && let Some(user) = &*USER
        {
            variables.extend(["USER", "LOGNAME"].map(|name| (name.to_owned(), user.clone())));
        }
        for (name, paths) in &self.certificates {
            variables.insert(
                (*name).to_owned(),
                env::join_paths(paths).map_err(io::Error::other)?,
            );
        }
        // Windows has no sandbox, and so no proxy.
        let enforced = confinement.filter(|_| cfg!(unix));
        let network = enforced.map_or(Network::Any, |confinement| confinement.network);
        if network == Network::Any {
            variables.extend(self.outer_proxies.variables());
        }
        variables.extend(self.env.iter().cloned());
        if let Some(folder) = folder {
            variables.extend(each(zmcp_sandbox::TEMPORARY_VARIABLES, &folder.temporary()));
        }
        if let Some(proxy) = enforced.and_then(|confinement| confinement.proxy)
            && network == Network::Proxy
        {
            variables.extend(zmcp_sandbox::proxy_variables(proxy));
            if self.may_execute()
                && let Some(folder) = folder
            {
                let options = variables.entry("NODE_OPTIONS".to_owned()).or_default();
                options.push(format!(" {}", zmcp_sandbox::node_option(folder.root())?));
            }
        }
        if let (Some(path), Some(confinement)) = (variables.get_mut("PATH"), enforced)
            && self.programs
        {
            *path = self.usable_search_path(path, confinement)?;
        }
        Ok(variables)
    }

    /// Leaves out the folders that the sandbox blocks, such as pyenv's. A shell would find `python3`
    /// there, fail to run it, and look no further.
    fn usable_search_path(&self, path: &OsStr, confinement: &Confinement) -> io::Result<OsString> {
        let (usable, blocked): (Vec<_>, Vec<_>) = env::split_paths(path)
            .flat_map(with_developer_tools)
            .partition(|folder| {
                let real = os::real_path(folder);
                let mut granted = confinement.read.iter().chain(&confinement.write);
                folder.is_absolute()
                    && (confinement.may_read(&real)
                        || granted.any(|file| file.parent() == Some(&real)))
            });
        if !blocked.is_empty() {
            tracing::debug!(
                "{:?} may not read {blocked:?}, so its PATH lacks them",
                self.name
            );
        }
        env::join_paths(usable).map_err(io::Error::other)
    }
}

/// On macOS, `git` and `python3` in `/usr/bin` look for Apple's developer tools by means that the sandbox
/// refuses. So the folder of the real ones comes before it.
fn with_developer_tools(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    const PLACES: [&str; 2] = [
        "/var/db/xcode_select_link/usr/bin",
        "/Library/Developer/CommandLineTools/usr/bin",
    ];
    let tools = (cfg!(target_os = "macos") && folder == Path::new("/usr/bin")).then(|| {
        PLACES
            .iter()
            .find_map(|place| os::canonical(place.as_ref()).ok())
    });
    tools.flatten().into_iter().chain([folder])
}

fn each(names: &[&str], folder: &Path) -> impl Iterator<Item = (String, OsString)> {
    names
        .iter()
        .map(move |&name| (name.to_owned(), folder.into()))
}

pub(super) fn certificates(environment: &Environment) -> Vec<(&'static str, Vec<PathBuf>)> {
    let paths = |name| {
        let value = environment.get(name).filter(|value| !value.is_empty())?;
        Some((
            name,
            env::split_paths(&value).flat_map(path::absolute).collect(),
        ))
    };
    CERTIFICATE_VARIABLES
        .into_iter()
        .filter_map(paths)
        .collect()
}

/// Returns the value of an environment variable that a plugin asks for, if it is allowed to see it.
pub fn declared_variable(
    variable: &str,
    table: &PluginConfig,
    config: &Config,
) -> Option<OsString> {
    let value = config.environment.get(variable)?;
    match &table.env {
        Some(chosen) => chosen
            .iter()
            .any(|chosen| chosen == variable)
            .then_some(value),
        None => (!config.is_secret(&value)).then_some(value),
    }
}
