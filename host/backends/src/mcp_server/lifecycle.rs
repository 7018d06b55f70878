//! Starts a server when a call, a subscription or a stale listing needs it, and notes how that went.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout_at},
};
use tokio_util::sync::CancellationToken;
use zmcp_client::RequestError;
use zmcp_common::{os, problem::Problem, text::Printable};
use zmcp_pipeline::Offer;

use super::{Definition, Listing, McpServer, connection::Connection};
use crate::{
    plugins::StartFailure,
    process::{Announcement, Workers},
};

/// A listing this old is fetched again, even if no call comes.
pub const MAX_LISTING_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// Keeps that work away from the moment at which a client starts all of its servers.
const REFRESH_DELAY: Duration = Duration::from_secs(2);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(10);
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(60);

type Started = Result<Arc<Connection>, StartFailure>;

pub struct State {
    /// It is kept while the server is down, since some clients list only once.
    pub listing: Option<Arc<Listing>>,
    /// When the server must be started for the sake of its listing.
    refresh_at: Instant,
    /// Why the last start failed.
    pub problem: Option<StartFailure>,
    /// Made from `listing` and `problem`, and replaced only when one of them changes.
    pub offer: Arc<Offer>,
    pub connection: Option<Arc<Connection>>,
    /// The start that is under way. Whoever needs the server meanwhile shares it.
    start: Option<Shared<BoxFuture<'static, Started>>>,
    /// When a start or a connection last failed, and how long the next unasked start must wait.
    failed: Option<(Instant, Duration)>,
    /// Cancelling this ends the background task, and any start that is under way.
    supervision: CancellationToken,
    is_supervised: bool,
}

impl State {
    /// Blocks.
    pub fn new(
        definition: &Definition,
        provisional: Option<Arc<Listing>>,
        workers: &Workers,
    ) -> Self {
        let cached = definition
            .table
            .enabled
            .then(|| definition.cache.read())
            .flatten();
        let fresh_for = cached
            .as_ref()
            .map(|(_, age)| MAX_LISTING_AGE.saturating_sub(*age).max(REFRESH_DELAY));
        Self {
            listing: cached.map(|(listing, _)| listing).or(provisional),
            refresh_at: Instant::now() + fresh_for.unwrap_or_default(),
            problem: None,
            offer: Arc::default(),
            connection: None,
            start: None,
            failed: None,
            supervision: workers.stopping.child_token(),
            is_supervised: false,
        }
    }
}

impl McpServer {
    /// Starts a server, takes its lists, and ends it. The error says why that failed.
    pub(crate) async fn list_once(
        definition: Definition,
        workers: &Workers,
    ) -> Result<Arc<Listing>, String> {
        let workers = workers.clone();
        let server = os::blocking(move || Self::new(definition, None, &workers)).await;
        let _ends_the_start = server.state.lock().supervision.clone().drop_guard();
        server
            .connection()
            .await
            .map_err(|failure| failure.reason)?;
        let listing = server.state.lock().listing.clone();
        Ok(listing.unwrap_or_default())
    }

    pub(super) fn start_supervising(&self) {
        let mut state = self.state.lock();
        if self.definition.table.enabled
            && self.workers.works_in_background
            && !std::mem::replace(&mut state.is_supervised, true)
        {
            let task = start_when_due(self.this.clone(), self.wake.clone());
            (self.workers.runtime).spawn(state.supervision.clone().run_until_cancelled_owned(task));
        }
    }

    /// A call that is still on its way may start the server again, until the backend is dropped.
    pub(super) fn stop_supervising(&self) {
        let mut state = self.state.lock();
        std::mem::replace(&mut state.supervision, self.workers.stopping.child_token()).cancel();
        (state.is_supervised, state.connection, state.start) = (false, None, None);
    }

    /// Whether the server would soon be started for the sake of its listing.
    pub(super) fn is_stale(&self) -> bool {
        self.definition.is_remote()
            || self.state.lock().refresh_at <= Instant::now() + REFRESH_DELAY
    }

    /// Returns the connection, and starts the server if there is none. Cancel-safe: the start goes on.
    pub(super) async fn connection(&self) -> Started {
        let start = {
            let state = &mut *self.state.lock();
            match (&state.connection, &state.start, self.this.upgrade()) {
                (Some(connection), ..) if !connection.client.is_closed() => {
                    return Ok(connection.clone());
                }
                (_, Some(start), _) => start.clone(),
                (.., this) => {
                    let this = this.expect("the caller holds the server");
                    let not_before = state.failed.map(|(time, _)| time + FIRST_RETRY_DELAY);
                    let task = (state.supervision.clone())
                        .run_until_cancelled_owned(this.start(not_before));
                    let task = self.workers.tasks.spawn_on(task, &self.workers.runtime);
                    let ended = StartFailure {
                        reason: "it was stopped while it was starting".to_owned(),
                        needs_sign_in: false,
                    };
                    let start = task.map(|started| started.ok().flatten().unwrap_or(Err(ended)));
                    state.start.insert(start.boxed().shared()).clone()
                }
            }
        };
        start.await
    }

    async fn start(self: Arc<Self>, not_before: Option<Instant>) -> Started {
        if let Some(time) = not_before {
            sleep_until(time).await;
        }
        let started = match Connection::open(&self).await {
            Ok((connection, listing)) => {
                self.take_listing(listing, true).await;
                Ok(connection)
            }
            Err(error) => Err(self.note_failed_start(&error).await),
        };
        let mut state = self.state.lock();
        (state.connection, state.start) = (started.clone().ok(), None);
        self.wake.notify_one();
        started
    }

    async fn note_failed_start(&self, error: &anyhow::Error) -> StartFailure {
        let needs_sign_in = matches!(error.downcast_ref(), Some(RequestError::SignInNeeded(_)));
        let mut reason = self.mask().text(&format!("{error:#}")).into_owned();
        if needs_sign_in {
            reason += &format!(
                "; run `{}`, or give it a token in `headers`",
                self.login_command()
            );
        }
        let failure = StartFailure {
            reason,
            needs_sign_in,
        };
        let is_news = {
            let state = &mut *self.state.lock();
            self.note_failure(state, false);
            state.refresh_at = Instant::now();
            // The reason may differ a little each time, and the log should have it only once.
            let is_news =
                (state.problem.as_ref()).is_none_or(|known| known.needs_sign_in != needs_sign_in);
            if is_news {
                state.problem = Some(failure.clone());
                self.renew_offer(state);
            }
            is_news
        };
        if is_news {
            self.announce().await;
        }
        failure
    }

    pub(super) fn login_command(&self) -> String {
        let name = &self.definition.name;
        format!(
            "{} login {}",
            zmcp_config::own_command(),
            zmcp_config::quote_word(name)
        )
    }

    /// Serves a listing that the running server has given, and caches it if it is new or `is_first`.
    pub(super) async fn take_listing(&self, listing: Listing, is_first: bool) {
        let (listing, cache) = (Arc::new(listing), self.definition.cache.clone());
        let has_changed = {
            let state = &mut *self.state.lock();
            state.refresh_at = Instant::now() + MAX_LISTING_AGE;
            let has_changed =
                state.problem.take().is_some() || state.listing.as_ref() != Some(&listing);
            if has_changed {
                state.listing = Some(listing.clone());
                self.renew_offer(state);
            }
            has_changed
        };
        if (has_changed || is_first)
            && let Err(error) = os::blocking(move || cache.write(&listing)).await
        {
            tracing::debug!("cannot cache a server's lists: {error}");
        }
        if has_changed {
            self.announce().await;
        }
    }

    /// Stops using a connection, which ends once its calls have. `reason` is set if it has failed.
    pub(super) fn release(&self, connection: &Weak<Connection>, reason: Option<&anyhow::Error>) {
        let state = &mut *self.state.lock();
        let released = state
            .connection
            .take_if(|current| Arc::as_ptr(current) == connection.as_ptr());
        if let Some(reason) = reason {
            let (subject, reason) = (
                self.definition.subject(),
                format!("{reason:#}").replace('\n', " "),
            );
            tracing::warn!(
                "{}",
                Printable(&self.mask().text(&format!("{subject} is lost: {reason}")))
            );
            let has_lasted =
                released.is_some_and(|old| old.opened.elapsed() > LONGEST_RECONNECT_DELAY);
            self.note_failure(state, has_lasted);
        }
        self.wake.notify_one();
    }

    fn note_failure(&self, state: &mut State, ends_a_good_run: bool) {
        let longest = match self.definition.is_remote() {
            true => LONGEST_RECONNECT_DELAY,
            false => LONGEST_RESTART_DELAY,
        };
        let earlier = state.failed.filter(|_| !ends_a_good_run);
        let delay = earlier.map_or(FIRST_RETRY_DELAY, |(_, delay)| longest.min(delay * 2));
        state.failed = Some((Instant::now(), delay));
    }

    /// Returns when the server must be started if no call does it. `None` if it is running.
    fn next_start(&self) -> Option<Instant> {
        // A connection to a remote server costs little, and nothing else shows that it has changed.
        let stays_connected = self.definition.is_remote() && self.definition.table.idle.is_none();
        let is_needed = stays_connected || !self.subscriptions.borrow().is_empty();
        let state = self.state.lock();
        let due = if is_needed {
            Instant::now()
        } else {
            state.refresh_at
        };
        let allowed = state.failed.map_or(due, |(time, delay)| time + delay);
        state.connection.is_none().then(|| due.max(allowed))
    }

    pub(super) fn renew_offer(&self, state: &mut State) {
        let (table, subject) = (&self.definition.table, self.definition.subject());
        let listing = state.listing.as_deref();
        let mut offer =
            listing.map_or_else(Offer::default, |own| own.offer(table.prefix.as_deref()));
        if let Some(grants) = self.definition.script().and(self.definition.grants()) {
            offer
                .tools
                .iter_mut()
                .flatten()
                .for_each(|tool| grants.declare_in(tool));
        }
        let skipped = listing.into_iter().flat_map(Listing::problems);
        let down = (state.problem.iter()).map(|failure| {
            format!(
                "{subject} is down, and is tried again: {}",
                failure.reason.replace('\n', " | ")
            )
        });
        offer.problems = (skipped
            .map(|problem| format!("{subject}: {problem}"))
            .chain(down))
        .map(|message| Problem::new(&self.profile.file, message))
        .collect();
        offer.is_pending = listing.is_none();
        let is_starting = offer.is_pending && table.enabled && state.problem.is_none();
        offer.starting = is_starting.then(|| Instant::now() + table.wait_at_start.0);
        state.offer = Arc::new(offer);
    }

    async fn announce(&self) {
        let _ = self
            .workers
            .announcements
            .send(Announcement::OfferChanged)
            .await;
    }
}

async fn start_when_due(server: Weak<McpServer>, wake: Arc<Notify>) {
    while let Some(own) = server.upgrade() {
        match own.next_start() {
            Some(due) if due <= Instant::now() => {
                if own.connection().await.is_err() {
                    drop(own);
                    // A start that was cancelled or has panicked fails again without waiting. This task
                    // would then never yield its thread, and so never notice that zmcp is stopping.
                    sleep(FIRST_RETRY_DELAY).await;
                }
            }
            due => {
                drop(own);
                let never = Instant::now() + MAX_LISTING_AGE;
                let _ = timeout_at(due.unwrap_or(never), wake.notified()).await;
            }
        }
    }
}
