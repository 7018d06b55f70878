//! What the server remembers about one client. For a stateless request over HTTP, it lasts as
//! long as that request.

use std::sync::{Arc, OnceLock};

use futures_util::{
    FutureExt,
    future::{AbortHandle, Abortable},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use slab::Slab;
use tokio_util::sync::CancellationToken;
use zmcp_pipeline::{ClientName, Reply};
use zmcp_plugin_api::{Capabilities, LogLevel};
use zmcp_protocol::{
    Notification, Params, Rejection, RequestId, Revision, typed_words::KnownClient,
};

use crate::{
    listener::{Listener, Listeners},
    questions::Questions,
};

pub struct Session {
    handshake: Mutex<Option<Handshake>>,
    pub log_level: Mutex<LogLevel>,
    /// Not keyed by id, because a client may reuse one.
    in_flight: Mutex<Slab<(RequestId, AbortHandle)>>,
    pub questions: Questions,
    listener: OnceLock<Arc<Listener>>,
    closed: CancellationToken,
}

/// What `initialize` agreed on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handshake {
    pub revision: Revision,
    pub capabilities: Arc<Capabilities>,
    #[serde(default)]
    pub client: KnownClient,
    #[serde(default)]
    pub client_name: Option<Arc<str>>,
}

impl Session {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            handshake: Mutex::default(),
            log_level: Mutex::new(LogLevel::Info),
            in_flight: Mutex::default(),
            questions: Questions::default(),
            listener: OnceLock::new(),
            closed: CancellationToken::new(),
        })
    }

    pub fn handshake(&self) -> Option<Handshake> {
        self.handshake.lock().clone()
    }

    pub fn revision(&self) -> Option<Revision> {
        self.handshake
            .lock()
            .as_ref()
            .map(|handshake| handshake.revision)
    }

    /// Stores the handshake and subscribes to all list changes, which such clients get by default.
    pub fn agree_on(&self, handshake: Handshake, listeners: &Listeners) {
        *self.handshake.lock() = Some(handshake);
        self.listener(listeners).follow_all_lists();
    }

    pub fn listener(&self, listeners: &Listeners) -> &Arc<Listener> {
        self.listener.get_or_init(|| listeners.add())
    }

    /// Marks that the client will send no more. Its calls keep running, but nothing waits for its
    /// input any longer.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// The client is gone, so its calls are cancelled too.
    pub fn end(&self) {
        self.cancel(|_| true);
        self.close();
    }

    /// Runs `work` until it is done, or until this session or the server closes.
    pub async fn while_open<T>(
        &self,
        server_closing: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        self.closed
            .run_until_cancelled(server_closing.run_until_cancelled(work))
            .await
            .flatten()
    }

    pub fn requests_in_flight(&self) -> usize {
        self.in_flight.lock().len()
    }

    /// Returns the name that a request gives, or else the one from the handshake. That takes time, so it
    /// is done only for the debug log.
    pub fn client_name(&self, params: Option<&Params>) -> ClientName {
        let name = || {
            params
                .and_then(Params::client_name)
                .map(Arc::from)
                .or_else(|| self.handshake()?.client_name)
        };
        ClientName(
            tracing::enabled!(tracing::Level::DEBUG)
                .then(name)
                .flatten(),
        )
    }

    pub fn refuse(&self, rejection: &Rejection) -> Reply {
        self.refuse_from(&self.client_name(None), rejection)
    }

    pub fn refuse_from(&self, client: &ClientName, rejection: &Rejection) -> Reply {
        client.log_refusal(&rejection.error.message);
        Reply::error(
            rejection.id.as_ref(),
            &rejection.error,
            self.revision().unwrap_or(Revision::LATEST),
        )
    }

    /// A notification gets no reply, so one that is unknown or malformed is ignored.
    pub fn take_notification(&self, notification: &Notification) {
        if let Some(cancelled) = notification.cancelled_request() {
            self.cancel(|id| *id == cancelled);
        }
    }

    fn cancel(&self, is_meant: impl Fn(&RequestId) -> bool) {
        for (_, (id, handle)) in self.in_flight.lock().iter() {
            if is_meant(id) {
                handle.abort();
            }
        }
    }

    /// Runs `work` unless the client cancels `id`. The id is registered now, not at the first poll.
    pub fn cancellable<F: Future>(
        self: &Arc<Self>,
        id: RequestId,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        let (handle, registration) = AbortHandle::new_pair();
        let entry = InFlight {
            session: self.clone(),
            key: self.in_flight.lock().insert((id, handle)),
        };
        // An `async` block would store `work` twice, doubling the size of the future.
        Abortable::new(work, registration).map(move |done| {
            drop(entry);
            done.ok()
        })
    }
}

struct InFlight {
    session: Arc<Session>,
    key: usize,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.session.in_flight.lock().remove(self.key);
    }
}
