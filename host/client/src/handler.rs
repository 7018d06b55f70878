//! Turns a server's notifications and requests into events.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{ClientConfig, ElicitRequestParams, ElicitResult, ProgressNotificationParam},
    service::{NotificationContext, RequestContext},
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use zmcp_protocol::Revision;

use super::{Event, Options};

type Notice = NotificationContext<RoleClient>;

#[derive(Clone)]
pub struct Handler {
    events: mpsc::Sender<Event>,
    can_ask_the_user: bool,
    info: Value,
    /// Records a list change separately, since its event may be dropped, or consumed by a receiver
    /// that ignores it.
    has_change: Arc<AtomicBool>,
}

impl Handler {
    pub fn new(options: &Options) -> (Self, mpsc::Receiver<Event>) {
        let (events, receiver) = mpsc::channel(256);
        (
            Self {
                events,
                can_ask_the_user: options.can_ask_the_user,
                info: json!({ "name": options.name, "version": options.version }),
                has_change: Arc::default(),
            },
            receiver,
        )
    }

    pub fn note_change(&self) {
        self.has_change.store(true, SeqCst);
        let _ = self.events.try_send(Event::ListsChanged);
    }

    pub fn take_change(&self) -> bool {
        self.has_change.swap(false, SeqCst)
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let capabilities = if self.can_ask_the_user {
            json!({ "elicitation": { "form": {}, "url": {} } })
        } else {
            json!({})
        };
        let config = json!({ "protocolVersion": Revision::LATEST_WITH_HANDSHAKE, "capabilities": capabilities, "clientInfo": self.info });
        serde_json::from_value(config).expect("the params of `initialize`")
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (answer, answered) = oneshot::channel();
        if self.can_ask_the_user {
            let _ = self
                .events
                .send(Event::Question {
                    params: json!(request),
                    answer,
                })
                .await;
        } else {
            drop(answer);
        }
        let result = answered
            .await
            .unwrap_or_else(|_| json!({ "action": "cancel" }));
        serde_json::from_value(result)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn on_progress(&self, params: ProgressNotificationParam, _: Notice) {
        let _ = self.events.try_send(Event::Progress {
            done: params.progress,
            total: params.total,
            message: params.message,
        });
    }

    async fn on_tool_list_changed(&self, _: Notice) {
        self.note_change();
    }

    async fn on_prompt_list_changed(&self, _: Notice) {
        self.note_change();
    }

    async fn on_resource_list_changed(&self, _: Notice) {
        self.note_change();
    }
}
