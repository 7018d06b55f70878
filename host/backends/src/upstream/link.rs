//! Keeps one upstream connected, and its list of tools fresh.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use tokio::{
    sync::{Notify, RwLock},
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;
use zmcp_client::{Client, Event, Target};
use zmcp_common::text::Printable;

use super::{Link, Upstream};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// How often an HTTP upstream is polled. Nothing else detects a server that was replaced, or that
/// sends no change notifications.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The minimum time between listings, in case an upstream keeps announcing changes.
const LIST_INTERVAL: Duration = Duration::from_millis(50);

pub struct Connector {
    pub upstream: Arc<Upstream>,
    /// Notified when the upstream's tools or its problem change.
    pub changed: Arc<Notify>,
    pub tasks: TaskTracker,
}

impl Connector {
    pub async fn run(self) {
        self.upstream
            .retired
            .run_until_cancelled(self.keep_connected())
            .await;
        self.disconnect();
    }

    async fn keep_connected(&self) -> Infallible {
        let (upstream, mut delay, mut skips_probe) = (&self.upstream, FIRST_DELAY, false);
        loop {
            let started = Instant::now();
            let Err(error) = self.connect_and_follow(skips_probe).await;
            if self.disconnect() {
                delay = if started.elapsed() > LONGEST_DELAY {
                    FIRST_DELAY
                } else {
                    delay
                };
            } else if started.elapsed() >= upstream.config.connect_timeout.0 {
                // Some older servers never answer `server/discover`.
                skips_probe = !skips_probe;
            }
            upstream.state.send_modify(|state| {
                state.failures += 1;
                if state.problem.is_none() {
                    state.problem = Some(upstream.describe(&error));
                    upstream.renew_offer(state);
                    self.changed.notify_one();
                }
            });
            sleep(FIRST_DELAY).await;
            let _ = timeout(delay - FIRST_DELAY, upstream.needed.notified()).await;
            delay = LONGEST_DELAY.min(delay * 2);
        }
    }

    async fn connect_and_follow(&self, skips_probe: bool) -> Result<Infallible> {
        let (upstream, target) = (&self.upstream, self.upstream.target()?);
        let link: Link = Arc::new(RwLock::new(Some(
            Client::connect(&target, upstream.options(skips_probe)).await?,
        )));
        let client = link.read().await;
        let client = client.as_ref().expect("only this task closes it");
        client.follow_lists().await;
        loop {
            client.take_change();
            let tools = client.tools().await?;
            client.stop_quoting();
            upstream.state.send_modify(|state| {
                let has_recovered = state.problem.take().is_some();
                if state.link.replace(link.clone()).is_none() {
                    tracing::info!(
                        "the upstream `{}` is connected",
                        Printable(&upstream.profile.name)
                    );
                }
                if has_recovered || state.tools.as_ref() != Some(&tools) {
                    state.tools = Some(tools);
                    upstream.renew_offer(state);
                    self.changed.notify_one();
                }
            });
            let announced = async {
                sleep(LIST_INTERVAL).await;
                while !client.take_change()
                    && !matches!(client.next_event().await, Some(Event::ListsChanged) | None)
                {
                }
            };
            tokio::select! {
                () = client.closed() => bail!(client.why_closed().await),
                () = announced => {}
                () = upstream.needed.notified() => {}
                () = sleep(CHECK_INTERVAL), if matches!(target, Target::Url { .. }) => {}
            }
        }
    }

    /// Closes the connection once its calls have finished. Returns whether there was one.
    fn disconnect(&self) -> bool {
        let mut link = None;
        self.upstream
            .state
            .send_modify(|state| link = state.link.take());
        link.map(|link| {
            self.tasks.spawn(async move {
                let client = link.write().await.take();
                if let Some(client) = client {
                    client.close().await;
                }
            })
        })
        .is_some()
    }
}
