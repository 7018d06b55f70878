//! One run of a server, or one connection to a remote one. It ends when the last call that uses it has
//! let go of it.

use std::{
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow};
use serde_json::json;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use zmcp_client::{Client, Event, Handler, Options, RequestError, ResponseTimeout, Subscriptions};
use zmcp_common::text::Printable;
use zmcp_pipeline::metrics;
use zmcp_plugin_api::wire::{self, InputMethod};
use zmcp_protocol::{apps, tasks};

use super::{
    Listing, McpServer, callers::Callers, launch::Sandbox, lifecycle::MAX_LISTING_AGE,
    roots::SessionRoots,
};
use crate::process::Announcement;

/// How often a remote server is listed. Nothing else detects one that was replaced, or that sends no
/// change notifications.
const POLL_INTERVAL: Duration = Duration::from_secs(30);
/// The minimum time between listings, in case a server keeps announcing changes.
const LIST_INTERVAL: Duration = Duration::from_millis(50);
/// How long a server that was started only for its lists waits for a call.
const LINGER_TIME: Duration = Duration::from_secs(2);
/// How long a call waits for the server to learn of the subscriptions that came before it.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connection {
    pub client: Arc<Client>,
    pub events: Arc<Events>,
    pub sandbox: Option<Arc<Sandbox>>,
    /// Tells it from the server's other connections.
    pub number: u32,
    pub opened: Instant,
    /// The subscriptions that the server has been told of.
    subscribed: watch::Receiver<Option<Subscriptions>>,
    _ending: DropGuard,
}

/// Sends each of the server's events where it belongs.
pub struct Events {
    pub callers: Arc<Callers>,
    pub roots: SessionRoots,
    /// Has the server listed again, which also shows whether it still answers.
    pub relist: Notify,
    name: String,
    forwards: bool,
    announcements: mpsc::Sender<Announcement>,
}

impl Connection {
    pub async fn open(server: &Arc<McpServer>) -> Result<(Arc<Self>, Listing)> {
        static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);
        let (definition, workers) = (&server.definition, &server.workers);
        let events = Arc::new(Events {
            callers: Arc::default(),
            roots: SessionRoots::new(server.roots.subscribe()),
            relist: Notify::new(),
            name: definition.name.clone(),
            forwards: definition.table.forward,
            announcements: workers.announcements.clone(),
        });
        let (target, sandbox) = server.target(&events.callers).await?;
        let (is_retry, known) = {
            let state = server.state.lock();
            (state.problem.is_some(), state.listing.clone())
        };
        let verb = if definition.is_remote() {
            "connecting to"
        } else {
            "starting"
        };
        let step = format!("{verb} {}", definition.subject());
        match (is_retry, known.is_some() && workers.works_in_background) {
            (true, _) => tracing::debug!("{}", Printable(&step)),
            (false, true) => tracing::info!("{}", Printable(&step)),
            (false, false) => workers.report_progress(&step),
        }
        if definition.script().is_some() {
            metrics::count_worker_start(&definition.name, server.backoff.lock().is_some());
        }
        let shorten_paths = |error: anyhow::Error| match &sandbox {
            Some(sandbox) => anyhow!(sandbox.shorten_paths(&format!("{error:#}"))),
            None => error,
        };
        let connecting = Client::connect(&target, options(server), events.clone());
        let client = Arc::new(connecting.await.map_err(shorten_paths)?);
        let (ending, (applied, subscribed)) =
            (workers.stopping.child_token(), watch::channel(None));
        let connection = Arc::new(Self {
            client: client.clone(),
            events: events.clone(),
            sandbox: sandbox.clone(),
            number: LAST_NUMBER.fetch_add(1, Relaxed),
            opened: Instant::now(),
            subscribed,
            _ending: ending.clone().drop_guard(),
        });
        let watcher = Watcher {
            server: Arc::downgrade(server),
            connection: Arc::downgrade(&connection),
            client,
            events,
        };
        let (listed, has_listed) = tokio::sync::oneshot::channel();
        workers.tasks.spawn(watcher.run(
            ending,
            server.subscriptions.subscribe(),
            applied,
            has_listed,
        ));
        // Changes are asked for first, so that none falls between the lists and the subscription.
        connection.wait_for_subscriptions(server).await;
        // A long list of resources must not hold up the call that has started the server.
        let known = known.filter(|_| workers.works_in_background && definition.table.forward);
        let listing = list(
            server,
            &connection.client,
            &connection.events,
            known.as_deref(),
        )
        .await;
        known.inspect(|_| connection.events.relist.notify_one());
        let listing = listing.map_err(shorten_paths)?;
        connection.client.stop_quoting();
        let _ = listed.send(());
        Ok((connection, listing))
    }

    /// Without this, a call could change a resource before the server knows of its subscriber.
    pub async fn wait_for_subscriptions(&self, server: &McpServer) {
        let is_current =
            |told: &Option<Subscriptions>| told.as_ref() == Some(&server.subscriptions.borrow());
        if !is_current(&self.subscribed.borrow()) {
            let _ = timeout(
                SUBSCRIBE_TIMEOUT,
                self.subscribed.clone().wait_for(is_current),
            )
            .await;
        }
    }
}

fn options(server: &McpServer) -> Options {
    let (table, is_script) = (
        &server.definition.table,
        server.definition.script().is_some(),
    );
    let usual = Options::new(ResponseTimeout {
        time: table.connect_timeout.0,
        setting: (!is_script).then_some("its `connect_timeout`"),
    });
    Options {
        name: table.client_name.clone().unwrap_or(usual.name),
        version: table.client_version.clone().unwrap_or(usual.version),
        // One session serves every caller, so each question is checked against its own caller's instead.
        capabilities: json!({
            "elicitation": { "form": {}, "url": {} },
            "sampling": { "tools": {} },
            "roots": { "listChanged": true },
            "extensions": { apps::EXTENSION: apps::settings(), tasks::EXTENSION: {} },
        }),
        skips_probe: server
            .state
            .lock()
            .listing
            .as_ref()
            .is_some_and(|known| known.fails_probe),
        buffers: Some(server.workers.buffers.clone()),
        ..usual
    }
}

async fn list(
    server: &McpServer,
    client: &Client,
    events: &Events,
    known: Option<&Listing>,
) -> Result<Listing> {
    match Listing::fetch(client, events.forwards, known, || server.mask()).await {
        Ok(mut listing) => {
            listing.wants_roots = events.roots.are_wanted();
            Ok(listing)
        }
        Err(error) => Err(client.explain(error).await),
    }
}

impl Handler for Events {
    fn on_event(&self, origin: Option<u64>, event: Event) {
        match event {
            Event::Question(question)
                if question.request.method == InputMethod::ListRoots
                    && origin.is_none()
                    && (self.roots.are_wanted() || !self.callers.has_calls()) =>
            {
                question.reply(Ok(self.roots.answer()));
            }
            Event::Question(question) => self.callers.deliver_question(origin, question),
            Event::Report(wire::Event::ListsChanged) => self.relist.notify_one(),
            Event::Report(wire::Event::ResourceUpdated { uri }) => {
                let plugin = self.name.clone();
                // A server that floods its updates loses some.
                let _ = self
                    .announcements
                    .try_send(Announcement::ResourceUpdated { plugin, uri });
            }
            Event::Report(wire::Event::Log { .. }) if !self.forwards => {}
            Event::Report(report) => self.callers.deliver_report(origin, report),
        }
    }
}

/// Watches a connection for as long as it lasts, without keeping it or its server alive.
struct Watcher {
    server: Weak<McpServer>,
    connection: Weak<Connection>,
    client: Arc<Client>,
    events: Arc<Events>,
}

impl Watcher {
    async fn run(
        self,
        ending: CancellationToken,
        wanted: watch::Receiver<Subscriptions>,
        applied: watch::Sender<Option<Subscriptions>>,
        has_listed: tokio::sync::oneshot::Receiver<()>,
    ) {
        let following = async {
            let server = self.client.server();
            if self.events.forwards
                && server.has_handshake
                && !server.capabilities["logging"].is_null()
            {
                // Each caller's own level is applied when a message is passed on.
                let request = self
                    .client
                    .outgoing("logging/setLevel")
                    .with("level", "debug");
                let _ = timeout(SUBSCRIBE_TIMEOUT / 2, self.client.request(request)).await;
            }
            self.client.follow(wanted, &applied).await
        };
        let supervising = async {
            if has_listed.await.is_ok() {
                let failure = self.until_unwanted().await;
                (self.server.upgrade())
                    .inspect(|server| server.release(&self.connection, failure.as_ref()));
            }
            std::future::pending::<()>().await
        };
        let both = async {
            tokio::select! {
                never = following => match never {},
                () = supervising => {}
            }
        };
        ending.run_until_cancelled(both).await;
        self.client.close().await;
    }

    /// Returns when the connection should take no more calls, with the reason if that is a failure.
    async fn until_unwanted(&self) -> Option<anyhow::Error> {
        let is_remote = self.server.upgrade()?.definition.is_remote();
        let mut idle = pin!(self.until_idle());
        loop {
            let announced = async {
                sleep(LIST_INTERVAL).await;
                self.events.relist.notified().await;
            };
            tokio::select! {
                () = self.client.closed() => return Some(self.client.explain(RequestError::closed()).await),
                _ = &mut idle => return None,
                () = announced => {}
                () = sleep(if is_remote { POLL_INTERVAL } else { MAX_LISTING_AGE }) => {}
            }
            let server = self.server.upgrade()?;
            match list(&server, &self.client, &self.events, None).await {
                Ok(listing) => server.take_listing(listing, !is_remote).await,
                Err(error) => return Some(error),
            }
        }
    }

    async fn until_idle(&self) -> Option<()> {
        let listed = Instant::now();
        loop {
            let server = self.server.upgrade()?;
            let (last_used, idle) = (
                self.events.callers.last_used(),
                server.definition.table.idle,
            );
            let allowed = match last_used {
                None if !server.definition.is_remote()
                    && server.subscriptions.borrow().is_empty() =>
                {
                    LINGER_TIME
                }
                _ => idle.map_or(MAX_LISTING_AGE, |idle| idle.0),
            };
            // The server itself holds one reference, and each call holds another.
            let is_busy =
                self.connection.strong_count() > 1 || !server.subscriptions.borrow().is_empty();
            let end = last_used.unwrap_or(listed) + allowed;
            if end > Instant::now() {
                drop(server);
                sleep_until(end).await;
            } else if is_busy || allowed == MAX_LISTING_AGE && idle.is_none() {
                drop(server);
                sleep(allowed.max(LIST_INTERVAL)).await;
            } else {
                tracing::debug!(
                    "{} is stopped, since it is not in use",
                    Printable(&server.definition.subject())
                );
                return None;
            }
        }
    }
}
