//! What the server remembers about one client. For a stateless request over HTTP, it lasts as
//! long as that request.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use futures_util::{
    FutureExt,
    future::{AbortHandle, Abortable},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use zmcp_plugin_api::{Capabilities, LogLevel};

use super::{Server, listener::Listener, questions::Questions};
use crate::protocol::{Notification, Rejection, Reply, RequestId, Revision};

/// How many files are read or rendered for one client at once. Each is in memory whole.
const PRODUCERS: usize = 4;

pub struct Session {
    handshake: Mutex<Option<Handshake>>,
    pub(super) log_level: Mutex<LogLevel>,
    in_flight: Mutex<HashMap<RequestId, AbortHandle>>,
    pub(super) questions: Questions,
    pub(super) producers: Semaphore,
    listener: OnceLock<Arc<Listener>>,
    closed: CancellationToken,
}

/// What `initialize` agreed on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handshake {
    pub revision: Revision,
    pub capabilities: Arc<Capabilities>,
}

impl Session {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            handshake: Mutex::default(),
            log_level: Mutex::new(LogLevel::Info),
            in_flight: Mutex::default(),
            questions: Questions::default(),
            producers: Semaphore::new(PRODUCERS),
            listener: OnceLock::new(),
            closed: CancellationToken::new(),
        })
    }

    pub fn handshake(&self) -> Option<Handshake> {
        self.handshake.lock().clone()
    }

    pub(super) fn revision(&self) -> Option<Revision> {
        self.handshake
            .lock()
            .as_ref()
            .map(|handshake| handshake.revision)
    }

    /// A client with a handshake hears of every change to a list without asking.
    pub fn agree_on(&self, handshake: Handshake, server: &Server) {
        *self.handshake.lock() = Some(handshake);
        self.listener(server).follow_all_lists();
    }

    pub(super) fn listener(&self, server: &Server) -> &Arc<Listener> {
        self.listener.get_or_init(|| server.listeners.add())
    }

    /// The client will send no more. Its calls run on, but nothing waits for it any longer.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// The client is gone, so its calls are cancelled too.
    pub fn end(&self) {
        self.in_flight.lock().values().for_each(AbortHandle::abort);
        self.close();
    }

    /// Runs `work` until it is done, or until this session or the server closes.
    pub(super) async fn while_open<T>(
        &self,
        server: &Server,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        self.closed
            .run_until_cancelled(server.closing.run_until_cancelled(work))
            .await
            .flatten()
    }

    pub fn requests_in_flight(&self) -> usize {
        self.in_flight.lock().len()
    }

    pub fn refuse(&self, rejection: &Rejection) -> Reply {
        Reply::error(
            rejection.id.as_ref(),
            &rejection.error,
            self.revision().unwrap_or(Revision::LATEST),
        )
    }

    /// A notification gets no reply, so one that is unknown or malformed is passed over.
    pub(super) fn take_notice(&self, notification: &Notification) {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Cancelled {
            request_id: RequestId,
        }
        if notification.method == "notifications/cancelled"
            && let Ok(Cancelled { request_id }) = notification.params.read()
            && let Some(request) = self.in_flight.lock().get(&request_id)
        {
            request.abort();
        }
    }

    /// Runs `work` unless the client cancels `id` first, which it can from this call on.
    pub(super) fn cancellable<F: Future>(
        self: &Arc<Self>,
        id: RequestId,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        let (handle, registration) = AbortHandle::new_pair();
        self.in_flight.lock().insert(id.clone(), handle);
        let entry = InFlight {
            session: self.clone(),
            id,
        };
        // Not an `async` block, which would hold `work` twice.
        Abortable::new(work, registration).map(move |done| {
            drop(entry);
            done.ok()
        })
    }
}

struct InFlight {
    session: Arc<Session>,
    id: RequestId,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.session.in_flight.lock().remove(&self.id);
    }
}
