//! JSON-RPC over any transport: matches responses to requests, and passes on everything else.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::oneshot, task::AbortHandle, time::timeout};
use tokio_util::sync::CancellationToken;
use zmcp_plugin_api::wire::{self, InputMethod, InputRequest};

use crate::{
    Event, Handler, Question, RequestError, RpcError,
    error::CLOSED,
    message::{self, Message, Outcome},
    transport::{Labels, Transport, pacing::Pacer},
};

/// A server that has this many requests unanswered is flooding, and further ones are ignored.
const MAX_OPEN_REQUESTS: usize = 1024;
/// How long a message that nobody waits for may take to be sent.
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Peer {
    pub transport: Transport,
    pub pacer: Pacer,
    pub closed: CancellationToken,
    pub handler: Arc<dyn Handler>,
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
    /// The tasks that answer the server's requests, by the JSON of each id.
    answering: Mutex<HashMap<String, AbortHandle>>,
    /// For each `subscriptions/listen`, what to drop once the server has acknowledged it.
    unacknowledged: Mutex<HashMap<u64, oneshot::Sender<()>>>,
}

impl Peer {
    pub fn new(transport: Transport, pacer: Pacer, handler: Arc<dyn Handler>) -> Arc<Self> {
        Arc::new(Self {
            transport,
            pacer,
            closed: CancellationToken::new(),
            handler,
            last_id: AtomicU64::new(0),
            waiting: Mutex::default(),
            answering: Mutex::default(),
            unacknowledged: Mutex::default(),
        })
    }

    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    /// Sends a request and waits for its response. Dropping the future cancels the request.
    pub async fn request(self: &Arc<Self>, id: u64, json: String, labels: Labels<'_>) -> Outcome {
        let (sender, mut response) = oneshot::channel();
        self.waiting.lock().insert(id, sender);
        let mut open = OpenRequest {
            peer: self,
            id,
            // The requests that open a connection must not be cancelled.
            needs_cancelling: !matches!(labels.method, Some("initialize" | "server/discover")),
        };
        if self.closed.is_cancelled() {
            return Err(RequestError::NotSent(CLOSED.to_owned()));
        }
        let outcome = tokio::select! {
            biased;
            outcome = &mut response => outcome,
            sent = self.transport.send(self, json, Some(id), labels) => match sent {
                Ok(()) => response.await,
                Err(error) => Ok(Err(error)),
            },
        };
        open.needs_cancelling = false;
        outcome.unwrap_or_else(|_| Err(RequestError::closed()))
    }

    pub async fn notify(self: &Arc<Self>, method: &str, params: Value) -> Result<(), RequestError> {
        let message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        (self.transport)
            .send(self, message.to_string(), None, Labels::of(method))
            .await
    }

    /// Returns a future that ends when the subscription with this id is acknowledged or has ended.
    pub fn acknowledgement(&self, id: u64) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.unacknowledged.lock().insert(id, sender);
        receiver
    }

    /// Handles one line or event. Returns false if it is not JSON-RPC. `origin` is the request on
    /// whose stream it came.
    pub fn receive(self: &Arc<Self>, bytes: &[u8], origin: Option<u64>) -> bool {
        let messages = self.pacer.parse(bytes);
        let is_json_rpc = !messages.is_empty();
        for message in messages {
            self.dispatch(message, origin);
        }
        is_json_rpc
    }

    pub fn dispatch(self: &Arc<Self>, message: Message, origin: Option<u64>) {
        match message {
            Message::Response { id, outcome } => {
                if let Some(waiting) = id.or(origin).and_then(|id| self.waiting.lock().remove(&id))
                {
                    let _ = waiting.send(outcome);
                }
            }
            Message::Request { id, method, params } => self.answer(id, &method, params, origin),
            Message::Notification { method, params } => {
                self.take_notification(&method, params, origin);
            }
        }
    }

    pub fn is_waiting_for(&self, id: u64) -> bool {
        self.waiting.lock().contains_key(&id)
    }

    pub fn report(&self, report: wire::Event) {
        self.handler.on_event(None, Event::Report(report));
    }

    /// Runs a task until the connection closes.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task)).abort_handle()
    }

    pub async fn end_session(&self) {
        self.close();
        self.transport.end_session().await;
    }

    /// Fails every request, and ends the tasks that read and write.
    pub fn close(&self) {
        self.closed.cancel();
        self.waiting.lock().clear();
    }

    fn take_notification(&self, method: &str, mut params: Value, mut origin: Option<u64>) {
        let report = match method.strip_prefix("notifications/").unwrap_or_default() {
            "progress" => {
                origin = message::own_id(&params["progressToken"]);
                let (Some(_), Some(progress)) = (origin, params["progress"].as_f64()) else {
                    return;
                };
                wire::Event::Progress {
                    progress,
                    total: params["total"].as_f64(),
                    message: params["message"].as_str().map(str::to_owned),
                }
            }
            "message" => {
                let Ok(level) = Deserialize::deserialize(&params["level"]) else {
                    return;
                };
                wire::Event::Log {
                    level,
                    logger: params["logger"].as_str().map(str::to_owned),
                    data: params["data"].take(),
                }
            }
            "tools/list_changed" | "prompts/list_changed" | "resources/list_changed" => {
                wire::Event::ListsChanged
            }
            "resources/updated" => match params["uri"].as_str() {
                Some(uri) => wire::Event::ResourceUpdated {
                    uri: uri.to_owned(),
                },
                None => return,
            },
            "subscriptions/acknowledged" => {
                let id =
                    message::own_id(&params["_meta"]["io.modelcontextprotocol/subscriptionId"]);
                id.or(origin)
                    .map(|id| self.unacknowledged.lock().remove(&id));
                return;
            }
            "cancelled" => {
                let task = self
                    .answering
                    .lock()
                    .remove(&params["requestId"].to_string());
                task.inspect(AbortHandle::abort);
                return;
            }
            _ => return,
        };
        self.handler.on_event(origin, Event::Report(report));
    }

    fn answer(self: &Arc<Self>, id: Value, method: &str, params: Value, origin: Option<u64>) {
        if self.answering.lock().len() >= MAX_OPEN_REQUESTS {
            return;
        }
        let (answer, answered) = oneshot::channel();
        match InputMethod::deserialize(json!(method)) {
            Ok(method) => {
                let mut params: serde_json::Map<_, _> =
                    serde_json::from_value(params).unwrap_or_default();
                // Its progress token means nothing to whoever is asked in the end.
                params.shift_remove("_meta");
                let request = InputRequest { method, params };
                (self.handler).on_event(origin, Event::Question(Question { request, answer }));
            }
            Err(_) if method == "ping" => _ = answer.send(Ok(json!({}))),
            Err(_) => {
                let _ = answer.send(Err(RpcError::new(
                    RpcError::METHOD_NOT_FOUND,
                    "Method not found",
                )));
            }
        }
        let (peer, key) = (self.clone(), id.to_string());
        // Locked first, so that the task cannot end before it is in the table.
        let mut answering = self.answering.lock();
        let task = self.spawn(async move {
            let unanswered = |_| Err(RpcError::new(RpcError::INTERNAL, "Nobody answered"));
            let response = match answered.await.unwrap_or_else(unanswered) {
                Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
                Err(RpcError { code, message, .. }) => {
                    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
                }
            };
            let sending = (peer.transport).send(&peer, response.to_string(), None, Labels::default());
            let _ = timeout(SEND_TIMEOUT, sending).await;
            peer.answering.lock().remove(&id.to_string());
        });
        answering.insert(key, task).inspect(AbortHandle::abort);
    }
}

struct OpenRequest<'a> {
    peer: &'a Arc<Peer>,
    id: u64,
    needs_cancelling: bool,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let (peer, id) = (self.peer, self.id);
        let was_waiting = peer.waiting.lock().remove(&id).is_some();
        peer.unacknowledged.lock().remove(&id);
        if was_waiting
            && self.needs_cancelling
            && !peer.transport.cancels_by_closing()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            let sender = peer.clone();
            peer.spawn(async move {
                let sending = sender.notify("notifications/cancelled", json!({ "requestId": id }));
                let _ = timeout(SEND_TIMEOUT, sending).await;
            });
        }
    }
}
