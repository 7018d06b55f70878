//! Wires the sources, the server and a transport together, and shuts them down.

mod live;
mod sources;
mod survey;
mod watch;

use std::{pin::pin, sync::Arc, time::Duration};

pub use survey::Survey;
use tokio::{task::JoinSet, time::timeout};
pub use watch::{Watch, Watcher};
use zmcp_plugin_api::Tool;

use crate::{
    audit::Sink,
    config::{Config, Overrides},
    dispatch::Hooks,
    http,
    plugins::Workers,
    server::Server,
    stdio,
    sys::{self, StopSignals},
    upstream::UpstreamSet,
};

/// For the last replies to get out, once the calls that were still running have been failed.
const FLUSH_TIME: Duration = Duration::from_secs(1);
/// By now a client has shaken hands and listed what there is.
const START_UP_TIME: Duration = Duration::from_millis(100);

/// The code that an embedding program gives.
#[derive(Default)]
pub struct Additions {
    pub tools: Vec<Tool>,
    pub hooks: Hooks,
    pub sinks: Vec<Sink>,
}

/// A server whose sources are followed for as long as this is held.
pub struct Running {
    pub server: Arc<Server>,
    workers: Workers,
    upstreams: Arc<UpstreamSet>,
    _following: JoinSet<()>,
}

impl Running {
    /// `config` is what `overrides` gave.
    pub async fn start(config: Config, overrides: Overrides, additions: Additions) -> Self {
        let (workers, announcements) = Workers::new(config.places.cache.clone());
        let upstreams = Arc::default();
        let (server, _following) = sources::start(
            config,
            overrides,
            additions,
            (&workers, &upstreams),
            announcements,
        )
        .await;
        Self {
            server,
            workers,
            upstreams,
            _following,
        }
    }
}

/// Returns once the client has gone or a signal has come, and no worker or upstream is left.
pub async fn serve(
    config: Config,
    overrides: Overrides,
    additions: Additions,
) -> anyhow::Result<()> {
    let mut signals = StopSignals::terminate_or_ctrl_c()?;
    // First, so that a port in use is the only thing that gets said.
    let listener = config
        .server
        .listen
        .map(|address| http::bind(address, &config))
        .transpose()?;
    let is_own_program = overrides.embedded.is_none();
    if is_own_program {
        let home = &config.places.home;
        let absent = if home.is_dir() {
            ""
        } else {
            ", which does not exist yet"
        };
        tracing::info!(
            "zmcp {} uses the home {}{absent}",
            config.server.version,
            crate::text::Printable(&home.to_string_lossy())
        );
    }
    let Running {
        server,
        workers,
        upstreams,
        _following,
    } = tokio::select! {
        running = Running::start(config, overrides, additions) => running,
        // A worker that is still loading ends when its pipe closes.
        () = signals.next() => return Ok(()),
    };
    if is_own_program {
        tokio::spawn(async {
            tokio::time::sleep(START_UP_TIME).await;
            sys::release_start_up_code();
        });
    }
    let mut serving = pin!(async {
        match listener {
            Some(listener) => http::serve(&server, listener).await,
            None => stdio::serve(&server).await,
        }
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
        workers.stop().await;
        if served.is_none() {
            served = timeout(FLUSH_TIME, serving).await.ok();
        }
    };
    tokio::join!(upstreams.stop(), flushing);
    Ok(served.unwrap_or(Ok(()))?)
}
