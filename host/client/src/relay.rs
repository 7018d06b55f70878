//! Forwards tool calls to an upstream for another client: one round trip at a time, each with its
//! own progress reports.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use futures_util::future::BoxFuture;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequest, CancelledNotificationParam, ClientJsonRpcMessage, ClientRequest,
        GetExtensions, GetMeta, JsonRpcMessage, ProgressToken, RequestId, ServerJsonRpcMessage,
        ServerNotification,
    },
    service::PeerRequestOptions,
    transport::Transport,
};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};
use zmcp_plugin_api::wire::Event;
use zmcp_protocol::{CallError, ErrorKind};

use super::{Client, pacing::TOO_LARGE, typed};

type Observer = dyn Fn(Event) + Send + Sync;

pub struct Relayed {
    /// The params of `tools/call`.
    pub params: Value,
    /// The original client's capabilities. Only a 2026-07-28 server receives them, since earlier
    /// revisions have no per-request capabilities.
    pub capabilities: Value,
    pub observer: Option<Arc<Observer>>,
}

impl Client {
    /// Returns the result unchanged, even if it asks for more input. Dropping the future cancels
    /// the call.
    pub fn relay(&self, relayed: Relayed) -> BoxFuture<'_, Result<Value, CallError>> {
        Box::pin(self.round_trip(relayed))
    }

    async fn round_trip(
        &self,
        Relayed {
            params,
            capabilities,
            observer,
        }: Relayed,
    ) -> Result<Value, CallError> {
        let mut request =
            ClientRequest::CallToolRequest(CallToolRequest::new(typed(params).map_err(|_| {
                CallError::invalid_params("Invalid params: they cannot be passed on")
            })?));
        if let Some(observer) = &observer {
            request.extensions_mut().insert(Arc::downgrade(observer));
        }
        let mut options = PeerRequestOptions::no_options();
        if !self.has_handshake() {
            options.meta =
                typed(json!({ "io.modelcontextprotocol/clientCapabilities": capabilities })).ok();
        }
        let answer = async {
            let sent = self
                .service
                .send_cancellable_request(request, options)
                .await?;
            let mut guard = CancelOnDrop(self.service.peer().clone(), Some(sent.id.clone()));
            let answer = sent.await_response().await;
            guard.1 = None;
            answer
        };
        match answer.await {
            Ok(result) => Ok(json!(result)),
            Err(ServiceError::McpError(error)) if error.message == TOO_LARGE => {
                Err(ErrorKind::InvalidResult.failed(TOO_LARGE))
            }
            Err(ServiceError::McpError(error)) => {
                let required = (error.data.as_ref())
                    .and_then(|data| data.get("requiredCapabilities"))
                    .filter(|required| error.code.0 == -32021 && required.is_object());
                Err(match required {
                    Some(required) => CallError::missing_capabilities(required.clone()),
                    None => ErrorKind::ToolError.failed(error.message),
                })
            }
            // The reason is left out, since it may quote the arguments, or name a host or a path.
            Err(_) => Err(ErrorKind::BackendFailed.failed(
                "The service behind this tool is unavailable or did not answer. The call may have run.",
            )),
        }
    }
}

/// Cancels a request when dropped, unless its id has been cleared.
struct CancelOnDrop(Peer<RoleClient>, Option<RequestId>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(id) = self.1.take() {
            let peer = self.0.clone();
            tokio::spawn(async move {
                peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None))
                    .await
            });
        }
    }
}

/// Wraps a transport to deliver a relayed call's progress in order. rmcp would handle each
/// notification in its own task, so it could overtake another one or arrive after the result.
pub struct ProgressInterceptor<T> {
    transport: T,
    observers: HashMap<ProgressToken, Weak<Observer>>,
    _open: DropGuard,
}

impl<T> ProgressInterceptor<T> {
    /// `closed` is cancelled when rmcp drops the transport.
    pub fn new(transport: T, closed: CancellationToken) -> Self {
        Self {
            transport,
            observers: HashMap::new(),
            _open: closed.drop_guard(),
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for ProgressInterceptor<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message
            && let Some(observer) = sent.request.extensions().get::<Weak<Observer>>()
            && let Some(token) = sent.request.get_meta().get_progress_token()
        {
            self.observers
                .retain(|_, observer| observer.strong_count() > 0);
            self.observers.insert(token, observer.clone());
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(received) = &message
            && let ServerNotification::ProgressNotification(report) = &received.notification
            && let Some(observe) = self
                .observers
                .get(&report.params.progress_token)
                .and_then(Weak::upgrade)
        {
            let report = report.params.clone();
            observe(Event::Progress {
                progress: report.progress,
                total: report.total,
                message: report.message,
            });
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}
