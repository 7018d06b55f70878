//! Works out what the client connects to, and starts the worker of a server that has one.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{io::AsyncReadExt, process::Child};
use tokio_util::sync::CancellationToken;
use zmcp_client::{Launched, Launcher, Target};
use zmcp_common::{os, secrets::Secrets, text::Printable};
use zmcp_sandbox::{Binding, Confinement, DenialHandler, Gap};

use super::{
    McpServer,
    callers::Callers,
    definition::{Command, Reach},
    entry::{self, Start},
    program::{Program, Runnable},
};
use crate::{
    library::worker_process,
    packages::runtime,
    process::{Workers, denials::Denials, output::OutputLog, scratch::WorkerFolder},
};

/// Counts the zmcp processes above this one, since a config can name zmcp as its own upstream.
const DEPTH: &str = "ZMCP_UPSTREAM_DEPTH";
const MAX_DEPTH: u32 = 3;
/// The variables that a confined server inherits. The other plain ones name places outside its sandbox.
const INHERITED: [&str; 3] = ["LANG", "LC_ALL", "TZ"];
/// Without these, an unconfined `npx` or `uvx` cannot reach its registry from behind a company's proxy.
const CERTIFICATE_VARIABLES: [&str; 4] = [
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
/// FastMCP would otherwise ask PyPI for its latest version at each start, and draw a banner in the log.
const QUIET_DEFAULTS: [(&str, &str); 2] = [
    ("FASTMCP_CHECK_FOR_UPDATES", "off"),
    ("FASTMCP_SHOW_SERVER_BANNER", "false"),
];

/// The sandbox of one connection's process.
pub struct Sandbox {
    program: Program,
    runnable: Runnable,
    secrets: Arc<Secrets>,
    workers: Workers,
    callers: Arc<Callers>,
    pub denials: Denials,
    /// The rules in force, and the paths whose replacement would outdate them.
    rules: Mutex<Option<(Confinement, Vec<Binding>)>>,
}

struct SandboxLauncher(Arc<Sandbox>);

impl McpServer {
    /// Installs whatever the server needs.
    pub(super) async fn target(
        &self,
        callers: &Arc<Callers>,
    ) -> Result<(Target, Option<Arc<Sandbox>>)> {
        let program = match &self.definition.reach {
            Reach::Remote {
                url,
                headers,
                transport,
                ..
            } => {
                let target = Target::Url {
                    url: url.clone(),
                    headers: headers.clone(),
                    transport: *transport,
                    cookies: self.cookies.clone(),
                    account: self.account.clone(),
                };
                return Ok((target, None));
            }
            Reach::Unconfined(command) => {
                let command = command.clone();
                return Ok((os::blocking(|| unconfined(command)).await?, None));
            }
            Reach::Program(program) => program,
        };
        ensure!(
            worker_process::can_be_started(),
            "this program must call `zmcp::serve_as_worker_if_asked` first thing in `main`"
        );
        let sandbox = Arc::new(Sandbox {
            runnable: program.prepare(&self.workers).await?,
            program: Program::clone(program),
            secrets: self.definition.secrets.clone(),
            workers: self.workers.clone(),
            callers: callers.clone(),
            denials: Denials::default(),
            rules: Mutex::default(),
        });
        let launcher = Box::new(SandboxLauncher(sandbox.clone()));
        Ok((Target::Launched(launcher), Some(sandbox)))
    }
}

/// Blocks.
fn unconfined(
    Command {
        words,
        env: own,
        folder,
    }: Command,
) -> Result<Target> {
    ensure!(
        folder.is_dir(),
        "its folder, {}, does not exist",
        folder.display()
    );
    let inherited = (zmcp_sandbox::PLAIN_VARIABLES
        .iter()
        .chain(&CERTIFICATE_VARIABLES))
    .filter_map(|name| Some((name.into(), env::var_os(name)?)));
    let mut variables: Vec<(OsString, OsString)> = inherited.collect();
    // A program from one of the usual places needs its neighbours too, as `npx` needs `node`.
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    if Path::new(&words[0]).is_relative()
        && runtime::find_in(&words[0], &path).is_empty()
        && let Some(found) = runtime::find_in(&words[0], &runtime::search_path()).first()
    {
        let folders = found.parent().map(Path::to_owned).into_iter().chain(path);
        variables.push(("PATH".into(), env::join_paths(folders)?));
    }
    variables.extend(
        own.into_iter()
            .map(|(name, value)| (name.into(), value.into())),
    );
    variables.push((DEPTH.into(), next_depth()?));
    Ok(Target::Bare {
        command: words,
        env: variables,
        folder,
    })
}

fn next_depth() -> Result<OsString> {
    let depth = env::var(DEPTH)
        .ok()
        .and_then(|depth| depth.parse().ok())
        .unwrap_or(0);
    ensure!(
        depth < MAX_DEPTH,
        "zmcp seems to be its own upstream; give the inner one another `--config`"
    );
    Ok((depth + 1).to_string().into())
}

impl Launcher for SandboxLauncher {
    fn launch(&self) -> BoxFuture<'_, Result<Launched>> {
        async move {
            let (sandbox, stop) = (self.0.clone(), CancellationToken::new());
            let ending = stop.clone().drop_guard();
            let (mut child, folder) = os::blocking(move || sandbox.spawn(stop)).await?;
            for gap in read_gaps(&mut child).await {
                self.0.workers.log_once(gap);
            }
            let (sandbox, log) = (self.0.clone(), Mutex::new(OutputLog::default()));
            // An upstream's output may quote the arguments of calls, so it is not logged unasked.
            let is_logged =
                sandbox.program.script().is_some() || tracing::enabled!(tracing::Level::DEBUG);
            let on_output = move |line: &str| {
                if let Some(script) = sandbox.program.script().filter(|_| hides_a_reply(line)) {
                    tracing::warn!(
                        "the plugin `{}` has printed text with no line end on stdout, so a reply is lost; print to stderr",
                        Printable(&script.name)
                    );
                } else if is_logged {
                    let line = sandbox.shorten_paths(line);
                    log.lock()
                        .offer(&sandbox.program.grants, tracing::Level::INFO, &sandbox.secrets.hide(&line));
                }
            };
            Ok(Launched {
                child,
                on_output: Arc::new(on_output),
                resources: Box::new((ending, folder)),
            })
        }
        .boxed()
    }
}

/// Such a reply is not recovered, since a line may as well quote what a caller has sent.
fn hides_a_reply(line: &str) -> bool {
    [r#"{"result":{"#, r#"{"jsonrpc":"2.0","id":"#]
        .iter()
        .any(|start| line.contains(start))
}

/// Reads the worker's one line, and nothing of the server's. A worker that fails prints none.
async fn read_gaps(child: &mut Child) -> Vec<Gap> {
    let mut line = Vec::new();
    while let Some(stdout) = &mut child.stdout
        && let Ok(byte) = stdout.read_u8().await
        && byte != b'\n'
    {
        line.push(byte);
    }
    serde_json::from_slice(&line).unwrap_or_default()
}

impl Sandbox {
    /// Whether a granted path has been replaced, so that only a new process could use it.
    pub async fn is_outdated(self: &Arc<Self>) -> bool {
        if self
            .rules
            .lock()
            .as_ref()
            .is_none_or(|(_, bindings)| bindings.is_empty())
        {
            return false;
        }
        let sandbox = self.clone();
        os::blocking(move || {
            let Some((confinement, mut bindings)) = sandbox.rules.lock().clone() else {
                return false;
            };
            bindings
                .iter_mut()
                .any(|binding| binding.is_outdated(&confinement))
        })
        .await
    }

    /// For a traceback: shows a script's own path in place of its private copy's, and leaves out where
    /// the packages are.
    pub fn shorten_paths(&self, text: &str) -> String {
        let mut text = text.to_owned();
        if let (Some((copy, _)), Some(script)) = (&self.runnable.copy, self.program.script()) {
            text = text.replace(&*copy.to_string_lossy(), &script.path.to_string_lossy());
        }
        let packages = self
            .runnable
            .environment
            .as_ref()
            .map(|environment| environment.files());
        packages.map_or(text.clone(), |packages| {
            text.replace(&*packages.to_string_lossy(), "…")
        })
    }

    /// Blocks.
    fn spawn(self: &Arc<Self>, stop: CancellationToken) -> Result<(Child, WorkerFolder)> {
        let (
            Program {
                grants,
                memory,
                command: own,
                ..
            },
            runnable,
        ) = (&self.program, &self.runnable);
        grants.create_missing_folders();
        if let Some(data_dir) = &grants.data_dir {
            os::create_private_dir(data_dir)
                .with_context(|| format!("cannot create {}", data_dir.display()))?;
        }
        let folder =
            WorkerFolder::new(&self.workers.cache).context("cannot create its temporary folder")?;
        let mut bindings = grants.bindings();
        // Checking costs each call a visit to another thread, which is too much for a folder that only
        // zmcp knows of.
        bindings.retain(|binding| Some(binding.path()) != grants.data_dir.as_deref());
        let mut confinement = grants.confinement(Some(folder.root()));
        if let Some(confinement) = &mut confinement {
            confinement
                .read
                .extend(runnable.read.iter().flat_map(|path| os::canonical(path)));
            confinement
                .write
                .extend(runnable.write.iter().flat_map(|path| os::canonical(path)));
        }
        let mut command = zmcp_sandbox::worker_command(None)?;
        let directory = Some(&*own.folder).filter(|folder| folder.is_dir());
        (command.arg(entry::ARGUMENT).args(&runnable.words))
            .current_dir(directory.unwrap_or(folder.root()));
        let depth = next_depth()?;
        let adjust = |variables: &mut crate::process::Variables,
                      confinement: Option<&Confinement>| {
            for (name, value) in QUIET_DEFAULTS {
                variables.entry(name.to_owned()).or_insert(value.into());
            }
            for name in INHERITED {
                env::var_os(name).map(|value| variables.entry(name.to_owned()).or_insert(value));
            }
            variables.extend(
                own.env
                    .iter()
                    .filter(|(name, _)| !grants.sets(name))
                    .map(|(name, value)| (name.clone(), value.into())),
            );
            let granted = variables.get("PATH").into_iter().flat_map(env::split_paths);
            let path = env::join_paths(runnable.search_path.iter().cloned().chain(granted));
            variables.insert("PATH".to_owned(), path.map_err(io::Error::other)?);
            let start = Start {
                memory: memory.0,
                confinement: confinement.cloned(),
            };
            variables.insert(
                entry::VARIABLE.to_owned(),
                serde_json::to_string(&start)?.into(),
            );
            variables.insert(DEPTH.to_owned(), depth);
            Ok(())
        };
        let child = grants.spawn(
            command,
            Some(&folder),
            confinement.as_mut(),
            adjust,
            self.denial_handler(),
            stop,
        );
        *self.rules.lock() = confinement.map(|confinement| (confinement, bindings));
        Ok((child.context("cannot start its worker")?, folder))
    }

    fn denial_handler(self: &Arc<Self>) -> DenialHandler {
        let sandbox = Arc::downgrade(self);
        Arc::new(move |denial| {
            if let Some(own) = sandbox.upgrade() {
                (own.denials).record(
                    &own.program.grants,
                    &own.secrets,
                    denial,
                    own.callers.only_call(),
                );
            }
        })
    }
}
