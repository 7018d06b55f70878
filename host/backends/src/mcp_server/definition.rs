//! Everything that decides how a server runs. Two equal definitions can share one process.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap},
};
use serde_json::Value;
use zmcp_client::oauth::Account;
use zmcp_common::{
    digest,
    os::Fingerprint,
    secrets::{Secrets, rule},
};
use zmcp_config::{Config, Endpoint, UpstreamConfig};
use zmcp_pipeline::{Deadline, Exposed, Profile};
use zmcp_plugin_api::Needs;
use zmcp_protocol::WebTransport;

use super::{
    ListingCache,
    program::{Code, Program},
};
use crate::{
    packages::{Installer, Package, Registry},
    process::grants::{Grantee, Grants},
    script::Script,
};

/// The variable in which a script plugin finds its `settings`, as JSON.
const SETTINGS_VARIABLE: &str = "ZMCP_SETTINGS";

#[derive(PartialEq)]
pub struct Definition {
    kind: &'static str,
    pub name: String,
    /// The file to name when reporting a problem.
    file: PathBuf,
    /// A script has the defaults, but for what its plugin table sets.
    pub table: UpstreamConfig,
    pub reach: Reach,
    pub secrets: Arc<Secrets>,
    /// The names of the variables that a script asks for.
    pub variables: Vec<String>,
    pub cache: ListingCache,
    /// Whether its command ends with a folder, which a client's roots must not replace.
    pub names_its_folder: bool,
}

#[derive(PartialEq)]
pub enum Reach {
    Remote {
        url: Url,
        headers: HeaderMap,
        transport: Option<WebTransport>,
        /// The folder of the stored OAuth tokens.
        tokens: PathBuf,
    },
    /// A command that runs with all the user's rights, and with nothing of zmcp's around it.
    Unconfined(Command),
    Program(Box<Program>),
}

#[derive(Clone, Default, PartialEq)]
pub struct Command {
    pub words: Vec<OsString>,
    pub env: BTreeMap<String, String>,
    pub folder: PathBuf,
}

impl Definition {
    /// Blocks.
    pub fn of_script(script: Arc<Script>, config: &Config) -> Self {
        let (name, own) = (&script.name, config.plugin(&script.name));
        let mut grants = Grants::new(
            &Grantee::plugin(name, config),
            &script.header.needs(),
            config,
        );
        grants.run_an_interpreter();
        let granted: Vec<(String, String)> =
            (grants.env.iter().filter(|(variable, _)| variable != "PATH"))
                .map(|(variable, value)| (variable.clone(), value.to_string_lossy().into_owned()))
                .collect();
        let secrets = (granted.iter())
            .flat_map(|(variable, value)| config.environment.secrets_in(variable, value));
        let secrets = (config.secrets.given_to(name).cloned())
            .chain(rule::in_members(&own.settings))
            .chain(secrets);
        let mut table = UpstreamConfig::default();
        (table.prefix, table.scopes) = (own.prefix.clone(), own.scopes.clone());
        (table.timeout, table.forward) = (own.timeout, true);
        let settings =
            (!own.settings.is_empty()).then(|| Value::from(own.settings.clone()).to_string());
        let key = (
            digest(script.text.as_bytes()),
            script.language,
            own,
            &granted,
        );
        Self {
            kind: "plugin",
            name: name.clone(),
            file: script.path.clone(),
            table,
            secrets: Arc::new(secrets.collect()),
            cache: ListingCache::new(config, "plugin", name, &format!("{key:?}")),
            variables: granted.into_iter().map(|(variable, _)| variable).collect(),
            names_its_folder: false,
            reach: Reach::Program(Box::new(Program {
                command: Command {
                    words: Vec::new(),
                    env: settings
                        .map(|json| (SETTINGS_VARIABLE.to_owned(), json))
                        .into_iter()
                        .collect(),
                    folder: config.data_dir(name),
                },
                memory: own.memory,
                installer: Installer::new(own.allow_scripts, &BTreeMap::new()),
                environments: config.places.environments.join("plugins").join(name),
                code: Code::Script(script),
                grants,
            })),
        }
    }

    /// Blocks. The error says what is wrong with the table.
    pub fn of_upstream(
        name: &str,
        table: &UpstreamConfig,
        config: &Config,
    ) -> Result<Self, String> {
        let (mut names_its_folder, mut versions) = (false, Vec::new());
        let reach = match table.endpoint() {
            // A disabled table may be incomplete, and is never run.
            _ if !table.enabled => Reach::Unconfined(Command::default()),
            Err(reason) => return Err(reason),
            Ok(Endpoint::Web {
                url,
                headers,
                transport,
            }) => Reach::Remote {
                url,
                headers,
                transport,
                tokens: config.places.secrets.tokens(),
            },
            Ok(Endpoint::Program {
                command: words,
                env,
            }) => {
                let folder = config.resolve(table.folder.as_deref().unwrap_or("".as_ref()));
                let mut command = Command {
                    words: words.iter().map(|word| expand(word)).collect(),
                    env: env.clone(),
                    folder,
                };
                let paths: Vec<PathBuf> = command
                    .words
                    .iter()
                    .map(|word| command.folder.join(word))
                    .collect();
                names_its_folder = paths[1..].last().is_some_and(|last| last.is_dir());
                // Later words are more likely to be the server's data, which it changes itself.
                let code = paths
                    .iter()
                    .take(3)
                    .filter(|path| is_code(path) || *path == &paths[0]);
                versions.extend(
                    code.filter(|path| path.is_file())
                        .map(|path| Fingerprint::at(path)),
                );
                if Path::new(&command.words[0]).components().count() > 1 {
                    command.words[0] = paths[0].clone().into();
                }
                Self::reach_of(name, table, words, command, config)?
            }
        };
        let key = (table.identity(), versions);
        Ok(Self {
            kind: "upstream",
            name: name.to_owned(),
            file: config.file.clone(),
            table: table.clone(),
            reach,
            secrets: Arc::new(config.secrets.given_to(name).cloned().collect()),
            variables: Vec::new(),
            cache: ListingCache::new(config, "upstream", name, &format!("{key:?}")),
            names_its_folder,
        })
    }

    fn reach_of(
        name: &str,
        table: &UpstreamConfig,
        written: &[String],
        mut command: Command,
        config: &Config,
    ) -> Result<Reach, String> {
        let package = match Package::parse(&written[0]).transpose()? {
            Some(package) => Some((package, &written[1..])),
            None if table.is_sandboxed() => Package::run_by(written),
            None => return Ok(Reach::Unconfined(command)),
        };
        if let Some((package, arguments)) = &package {
            let settings = command.folder.join(".npmrc");
            // The server may be able to change that file, so it cannot say where packages come from.
            if package.registry == Registry::Npm
                && !command
                    .env
                    .keys()
                    .any(|name| name.to_lowercase().ends_with("registry"))
                && std::env::home_dir().as_ref() != Some(&command.folder)
                && std::fs::read_to_string(&settings).is_ok_and(|text| text.contains("registry"))
            {
                return Err(format!(
                    "zmcp does not read the registry in {}; name it as `npm_config_registry` in `env`",
                    settings.display()
                ));
            }
            command.words.drain(..written.len() - arguments.len());
        }
        let ([data_dir, environments], own) = (super::stored_folders(name, config), table.grants());
        let grantee = Grantee {
            kind: "upstream",
            name,
            is_sandboxed: own.sandbox,
            table: &own,
            data_dir,
        };
        let mut grants = Grants::new(&grantee, &Needs::new(), config);
        grants.run_an_interpreter();
        let variables = command
            .env
            .iter()
            .map(|(name, value)| (name.clone(), value.into()));
        grants.env.extend(variables);
        Ok(Reach::Program(Box::new(Program {
            code: package.map_or(Code::Command, |(package, _)| Code::Package(package)),
            installer: Installer {
                replaces_npx: !written[0].starts_with("npm:"),
                ..Installer::new(own.allow_scripts, &command.env)
            },
            command,
            grants,
            memory: own.memory,
            environments,
        })))
    }

    pub fn profile(&self) -> Profile {
        let table = &self.table;
        Profile {
            kind: self.kind,
            name: self.name.clone(),
            file: self.file.clone(),
            prefix: table.prefix.clone(),
            scopes: table.scopes.clone(),
            expose: self.script().is_none().then(|| Exposed {
                expose: table.expose.clone(),
                hide: table.hide.clone(),
                supplied: table.supplied.clone(),
            }),
            deadline: (table.timeout).map_or(Deadline::Default, |own| Deadline::Own(own.0)),
            secrets: self.secrets.clone(),
            is_mcp_server: true,
            ..Profile::default()
        }
    }

    /// How messages name it, as in "the upstream `git`".
    pub fn subject(&self) -> String {
        format!("the {} `{}`", self.kind, self.name)
    }

    pub fn grants(&self) -> Option<&Grants> {
        match &self.reach {
            Reach::Program(program) => Some(&program.grants),
            Reach::Remote { .. } | Reach::Unconfined(_) => None,
        }
    }

    pub fn script(&self) -> Option<&Script> {
        match &self.reach {
            Reach::Program(program) => program.script(),
            Reach::Remote { .. } | Reach::Unconfined(_) => None,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.reach, Reach::Remote { .. })
    }

    pub fn account(&self) -> Option<Arc<Account>> {
        match &self.reach {
            Reach::Remote {
                url,
                headers,
                tokens,
                ..
            } if !headers.contains_key(AUTHORIZATION) => Some(Account::new(url, tokens)),
            _ => None,
        }
    }
}

/// Whether a word of a command is named like a script that an interpreter runs.
pub fn is_code(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    (["cjs", "js", "mjs", "mts", "py", "rb", "sh", "ts"].iter()).any(|known| extension == *known)
}

fn expand(word: &str) -> OsString {
    if word.starts_with('~') {
        zmcp_config::expand_tilde(Path::new(word)).into()
    } else {
        word.into()
    }
}
