//! MCP's methods, in every revision. It knows no transport: one hands it what arrives, and
//! carries away what it puts in an outbox.

mod batch;
mod completion;
mod exchange;
mod identify;
mod lifecycle;
mod listener;
mod method;
mod older;
mod outbox;
mod paging;
mod panics;
mod prompts;
mod questions;
mod reports;
mod resources;
mod rounds;
mod session;
mod signing;
mod subscriptions;
mod tools;

use std::sync::Arc;

use futures_util::{
    FutureExt,
    future::{BoxFuture, ready},
};
pub use outbox::{Drain, Outbox};
use parking_lot::RwLock;
pub use session::{Handshake, Session};
pub use signing::{Signer, random_token};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{exchange::Exchange, listener::Listeners};
use crate::{
    catalog::{Catalog, Lists},
    config::{AuthConfig, Limits},
    dispatch::Dispatcher,
    protocol::{Caller, Code, Incoming, Message, Reply, RpcError},
};

pub struct Server {
    catalog: RwLock<Arc<Catalog>>,
    /// That of the latest snapshot, for requests that must end when it changes.
    pub auth: watch::Sender<Arc<AuthConfig>>,
    /// As they were at start-up. A snapshot has those that may have changed since.
    pub limits: Limits,
    pub signer: Signer,
    pub dispatcher: Dispatcher,
    calls: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    listeners: Listeners,
    exchanges: TaskTracker,
    /// Cancelled once the server is to take no more requests.
    pub closing: CancellationToken,
}

/// Gives `None` where no reply is owed. Dropping it cancels the work.
pub type Answer = BoxFuture<'static, Option<Reply>>;

/// Room under `limits.calls_in_flight` for each request of one message or batch.
pub struct Admission(OwnedSemaphorePermit);

impl Server {
    pub fn new(catalog: Catalog, dispatcher: Dispatcher) -> Arc<Self> {
        let limits = catalog.config.limits;
        Arc::new(Self {
            signer: Signer::new(catalog.config.server.signing_key.as_ref()),
            auth: watch::Sender::new(Arc::new(catalog.config.auth.clone())),
            catalog: RwLock::new(Arc::new(catalog)),
            limits,
            dispatcher,
            calls: Arc::new(Semaphore::new(limits.calls_in_flight.get())),
            streams: Arc::new(Semaphore::new(limits.open_streams.get())),
            listeners: Listeners::default(),
            exchanges: TaskTracker::new(),
            closing: CancellationToken::new(),
        })
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    /// Whoever started this process.
    pub fn local_caller(&self) -> Caller {
        Caller::Local(self.catalog.read().config.auth.local.clone())
    }

    /// Requests in flight finish on the old snapshot. Returns the lists that differ.
    pub fn replace_catalog(&self, catalog: Catalog) -> Lists {
        self.dispatcher.audit.configure(&catalog.config);
        if **self.auth.borrow() != catalog.config.auth {
            self.auth
                .send_replace(Arc::new(catalog.config.auth.clone()));
        }
        let catalog = Arc::new(catalog);
        let earlier = std::mem::replace(&mut *self.catalog.write(), catalog.clone());
        catalog.lists_changed_since(&earlier)
    }

    /// Tells each client what it has asked to hear of these changes.
    pub fn announce(&self, lists: Lists, updated_uris: &[String]) {
        self.listeners.tell(lists, updated_uris);
    }

    pub fn parse(&self, bytes: &[u8]) -> Incoming {
        panics::parse_anyway(|| Incoming::parse(bytes, self.limits.calls_in_flight.get()))
    }

    pub async fn admit(&self, incoming: &Incoming) -> Admission {
        let permits = self
            .calls
            .clone()
            .acquire_many_owned(incoming.count_requests());
        Admission(permits.await.expect("the semaphore is never closed"))
    }

    pub fn try_admit(&self, incoming: &Incoming) -> Result<Admission, RpcError> {
        let permits = self
            .calls
            .clone()
            .try_acquire_many_owned(incoming.count_requests());
        permits.map(Admission).map_err(|_| {
            RpcError::new(
                Code::Busy,
                self.limits.calls_in_flight.reached("calls_in_flight"),
            )
        })
    }

    /// Room for something that may stay open for hours, and so must not count as a call.
    pub fn open_stream(&self) -> Result<OwnedSemaphorePermit, RpcError> {
        let permit = self.streams.clone().try_acquire_owned();
        permit.map_err(|_| {
            RpcError::new(Code::Busy, self.limits.open_streams.reached("open_streams"))
        })
    }

    /// What changes the session happens before this returns, so call it in the order of arrival.
    /// The answers may then run concurrently.
    pub fn accept(
        self: &Arc<Self>,
        session: &Arc<Session>,
        caller: &Caller,
        incoming: Incoming,
        outbox: &Outbox,
        mut admission: Admission,
    ) -> Answer {
        let mut accept_one = |message| {
            let reply = match message {
                Message::Request(request) => {
                    let (id, permit) = (request.id.clone(), admission.0.split(1));
                    return panics::answer_anyway(id, || {
                        match Exchange::open(self, (session, caller), request, outbox, permit) {
                            Ok(exchange) => exchange.answer(),
                            Err(rejection) => ready(Some(session.refuse(&rejection))).boxed(),
                        }
                    });
                }
                Message::Invalid(rejection) => Some(session.refuse(&rejection)),
                Message::Notification(notification) => {
                    session.take_notice(&notification);
                    None
                }
                Message::Response(response) => {
                    session.questions.take_answer(response);
                    None
                }
            };
            ready(reply).boxed()
        };
        match incoming {
            Incoming::Single(message) => accept_one(message),
            Incoming::Batch(messages) => {
                batch::accept(session, messages, self.limits.message_size, accept_one)
            }
        }
    }

    /// Returns once no request is being answered. For use after `closing`.
    pub async fn finished(&self) {
        self.exchanges.close();
        self.exchanges.wait().await;
    }
}
