//! The state that all requests share, and their admission under the limits.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use zmcp_common::{
    limits::{Lease, Pool},
    units::Count,
};
use zmcp_config::{AuthConfig, Limits};
use zmcp_pipeline::{Caller, Catalog, ClientName, Pipeline, catalog::Lists};
use zmcp_protocol::{CallError, ErrorKind, Incoming, Message};

use crate::{listener::Listeners, seal::Sealer, tasks::Tasks, trace::Trace};

pub struct Server {
    pub pipeline: Arc<Pipeline>,
    /// The limits as they were at start-up. A snapshot has those that can change since.
    pub limits: Limits,
    /// Cancelled once the server is to take no more requests.
    pub closing: CancellationToken,
    /// The latest snapshot's `[auth]`, for requests that must end when it changes.
    pub(crate) auth: watch::Sender<Arc<AuthConfig>>,
    pub(crate) sealer: Sealer,
    pub(crate) calls: Arc<Pool>,
    streams: Arc<Pool>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) listeners: Listeners,
    pub(crate) exchanges: TaskTracker,
    pub(crate) trace: Option<Arc<Trace>>,
}

/// Room for the requests of one message or batch, under `limits.calls_in_flight` and
/// `limits.buffered_size`.
pub(crate) struct Admission {
    pub calls: Lease,
    pub memory: Lease,
}

impl Server {
    pub fn new(pipeline: Arc<Pipeline>) -> Arc<Self> {
        let config = pipeline.catalog().config.clone();
        Arc::new(Self {
            trace: Trace::open(&pipeline),
            pipeline,
            limits: config.limits,
            closing: CancellationToken::new(),
            auth: watch::Sender::new(Arc::new(config.auth.clone())),
            sealer: Sealer::new(config.server.signing_key.as_ref()),
            calls: Pool::new(config.limits.calls_in_flight.get()),
            streams: Pool::new(config.limits.open_streams.get()),
            tasks: Tasks::new(&config),
            listeners: Listeners::default(),
            exchanges: TaskTracker::new(),
        })
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.pipeline.catalog()
    }

    /// Serves a new snapshot, and tells the clients which lists have changed.
    pub fn replace_catalog(&self, catalog: Catalog) {
        if **self.auth.borrow() != catalog.config.auth {
            self.auth
                .send_replace(Arc::new(catalog.config.auth.clone()));
        }
        self.announce(self.pipeline.replace_catalog(catalog), &[]);
    }

    /// Notifies each client that has asked to hear of these changes.
    pub fn announce(&self, lists: Lists, updated_uris: &[String]) {
        if lists != Lists::default() || !updated_uris.is_empty() {
            self.listeners.notify_changed(lists, updated_uris);
        }
    }

    /// Returns once no request is being answered. Use it after `closing` is cancelled.
    pub async fn finished(&self) {
        self.exchanges.close();
        self.exchanges.wait().await;
    }

    pub(crate) async fn admit(&self, incoming: &Incoming, caller: &Caller) -> Admission {
        let holder = caller.holder();
        Admission {
            memory: self
                .pipeline
                .buffers
                .reserve_request(&holder, incoming.memory())
                .await,
            calls: self.calls.take(&holder, incoming.requests().count()).await,
        }
    }

    /// `reserved` is the memory that was set aside for reading the message, if any.
    pub(crate) fn try_admit(
        &self,
        incoming: &Incoming,
        caller: &Caller,
        reserved: Option<Lease>,
    ) -> Result<Admission, CallError> {
        let (holder, buffers) = (caller.holder(), &self.pipeline.buffers);
        let count = incoming.requests().count();
        if holder.0.is_some() && count > 0 && buffers.is_behind(&holder) {
            return Err(ErrorKind::Busy.refused(buffers.behind_message()));
        }
        let calls = self.calls.try_take(&holder, count);
        let memory = match reserved {
            Some(reserved) => buffers.try_resize_request(reserved, incoming.memory()),
            None => buffers.try_reserve_request(&holder, incoming.memory()),
        };
        Ok(Admission {
            calls: calls.ok_or_else(|| self.too_many_calls(caller))?,
            memory: memory.ok_or_else(|| ErrorKind::Busy.refused(buffers.exhausted()))?,
        })
    }

    /// Writes the tool calls in a message that a transport has refused to the audit log.
    pub(crate) async fn record_refusal(
        &self,
        incoming: &Incoming,
        caller: &Caller,
        error: &CallError,
    ) {
        for request in incoming
            .requests()
            .filter(|request| request.method == "tools/call")
        {
            let name = request.params.text("name").unwrap_or_default();
            self.pipeline
                .record_refusal(
                    caller,
                    &ClientName(request.params.client_name().map(Arc::from)),
                    &name,
                    error,
                )
                .await;
        }
    }

    pub(crate) fn too_many_calls(&self, caller: &Caller) -> CallError {
        busy(
            &self.calls,
            self.limits.calls_in_flight,
            "calls_in_flight",
            caller,
        )
    }

    /// Room for something that may stay open for hours, and so must not count as a call.
    pub(crate) fn open_stream(&self, caller: &Caller) -> Result<Lease, CallError> {
        let stream = self.streams.try_take(&caller.holder(), 1);
        stream.ok_or_else(|| {
            busy(
                &self.streams,
                self.limits.open_streams,
                "open_streams",
                caller,
            )
        })
    }
}

impl Admission {
    /// Takes one message's part out of a batch's admission.
    pub fn split(&mut self, message: &Message) -> Self {
        let (calls, memory) = match message {
            Message::Request(request) => (1, request.memory),
            _ => (0, 0),
        };
        Self {
            calls: self.calls.split(calls),
            memory: self.memory.split(memory),
        }
    }
}

/// The error for a pool that has refused a caller. `limits.{key}` sets its `limit`.
pub(crate) fn busy(pool: &Pool, limit: Count, key: &str, caller: &Caller) -> CallError {
    ErrorKind::Busy.refused(if pool.is_full() || caller.holder().0.is_none() {
        limit.reached(key)
    } else {
        format!("You are at your share of the server's limit of {}, which is half of what the other callers leave (`limits.{key}` in zmcp.toml).", limit.get())
    })
}
