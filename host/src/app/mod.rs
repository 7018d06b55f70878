//! Wires the sources, the server and a transport together, and shuts them down.

#[cfg(feature = "cli")]
pub mod inventory;
mod live;
mod sources;
#[cfg(feature = "cli")]
mod survey;
pub mod watch;

use std::{io, pin::pin, sync::Arc, thread, time::Duration};

use tokio::{runtime, sync::oneshot, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use zmcp_config::{Config, Overrides};
use zmcp_pipeline::{
    Hooks,
    audit::{Audit, Sink},
};
use zmcp_plugin_api::Tool;
use zmcp_sandbox::StopSignals;
use zmcp_server::{Server, stdio};

use self::sources::{Shared, Sources};

#[cfg(feature = "http")]
use zmcp_server::http;

#[cfg(feature = "cli")]
pub use survey::Survey;

/// The time allowed for sending the last replies and audit lines, after the remaining calls have
/// been failed.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The time allowed for killing a library's workers, which is what fails their calls.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
/// As much as a main thread has, since compiling a deeply nested schema is recursive.
const RELOAD_STACK_SIZE: usize = 8 << 20;

/// What an embedding program or a command supplies, besides the config.
#[derive(Default)]
pub struct Additions {
    pub tools: Vec<Tool>,
    pub hooks: Hooks,
    pub sinks: Vec<Sink>,
    pub wait: Wait,
}

/// Whether serving waits for the MCP servers that have no listing in the cache. Only zmcp's own commands
/// ask for that, since they list once and show the progress.
#[derive(Clone, Default, PartialEq)]
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub enum Wait {
    #[default]
    No,
    ForAll,
    /// Only if this tool is not known yet.
    ForTool(String),
}

/// A server whose folders and config are watched until this is dropped.
pub struct Running {
    pub server: Arc<Server>,
    shared: Shared,
    _following: DropGuard,
}

impl Running {
    /// `config` must have been loaded with `overrides`.
    ///
    /// Loading and reloading read the disk and compile schemas, so they have a thread of their own.
    /// The threads that serve requests only ever see a finished snapshot.
    pub async fn start(
        config: Config,
        overrides: Overrides,
        additions: Additions,
    ) -> io::Result<Self> {
        let (shared, announcements) = Shared::new(&config, additions.wait != Wait::No);
        let (stop, (loaded, server)) = (CancellationToken::new(), oneshot::channel());
        let _following = stop.clone().drop_guard();
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let for_thread = shared.clone();
        thread::Builder::new()
            .name("zmcp-reload".to_owned())
            .stack_size(RELOAD_STACK_SIZE)
            .spawn(move || {
                runtime.block_on(stop.run_until_cancelled(async {
                    let Additions {
                        tools,
                        hooks,
                        sinks,
                        wait,
                    } = additions;
                    let audit = Audit::new(&config, sinks);
                    let mut sources =
                        Sources::load(Arc::new(config), tools, &for_thread, announcements, &audit)
                            .await;
                    let must_wait = match &wait {
                        Wait::ForTool(name) => {
                            !sources.parts.catalog(None).tools.contains_key(name)
                        }
                        wait => *wait == Wait::ForAll,
                    };
                    if must_wait {
                        sources.wait_for_servers(|_| false).await;
                    }
                    let (server, _tasks) =
                        sources.follow(overrides, audit, for_thread.buffers, hooks);
                    let _ = loaded.send(server);
                    std::future::pending::<()>().await;
                }));
                runtime.shutdown_background();
            })?;
        let server = server
            .await
            .map_err(|_| io::Error::other("loading has panicked"))?;
        Ok(Self {
            server,
            shared,
            _following,
        })
    }
}

/// Returns once the client has gone or a signal has come, and no worker or upstream is left.
pub async fn serve(
    config: Config,
    overrides: Overrides,
    additions: Additions,
) -> anyhow::Result<()> {
    let mut signals = StopSignals::terminate_or_ctrl_c()?;
    // Bind first, so that if the port is in use, that error is the only output.
    #[cfg(feature = "http")]
    let listener = config
        .server
        .listen
        .map(|address| http::bind(address, &config))
        .transpose()?;
    if overrides.embedded.is_none() {
        let home = &config.places.home;
        let absent = if home.is_dir() {
            ""
        } else {
            ", which does not exist yet"
        };
        tracing::info!(
            "zmcp {} uses the home {}{absent}",
            config.server.version,
            zmcp_common::text::Printable(&home.to_string_lossy())
        );
    }
    let Running {
        server,
        shared,
        _following,
    } = tokio::select! {
        running = Running::start(config, overrides, additions) => running?,
        // A worker that is still loading ends when its pipe closes.
        () = signals.next() => return Ok(()),
    };
    let mut serving = pin!(async {
        #[cfg(feature = "http")]
        if let Some(listener) = listener {
            return http::serve(&server, listener).await;
        }
        stdio::serve(&server).await
    });
    let mut served = tokio::select! {
        served = &mut serving => Some(served),
        () = signals.next() => None,
    };
    if served.is_none() {
        tracing::info!("stopping once the calls in flight have finished; signal again to stop now");
        server.closing.cancel();
        served = tokio::select! {
            served = timeout(server.limits.shutdown_timeout.0, &mut serving) => served.ok(),
            () = signals.next() => None,
        };
    }
    let flushing = async {
        if served.is_none() {
            // A server that is slow to exit must not keep the failed calls' replies from being sent.
            served = timeout(STOP_TIMEOUT + FLUSH_TIMEOUT, serving).await.ok();
        }
    };
    tokio::join!(shared.workers.stop(), flushing);
    let _ = timeout(FLUSH_TIMEOUT, server.pipeline.audit.flush()).await;
    Ok(served.unwrap_or(Ok(()))?)
}
