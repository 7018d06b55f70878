//! What a server sends besides responses.

use serde_json::Value;
use tokio::sync::oneshot;
use zmcp_plugin_api::wire::{self, InputRequest};

use crate::RpcError;

pub enum Event {
    /// Progress, a log message, or a change to the lists or to a resource.
    Report(wire::Event),
    /// Only a server with the `initialize` handshake asks this way. A newer one returns its questions
    /// as a result.
    Question(Question),
}

pub struct Question {
    pub request: InputRequest,
    /// Dropping this sends an error. It is closed if the server withdraws the question.
    pub answer: oneshot::Sender<Result<Value, RpcError>>,
}

/// Receives a server's events in the order that they were sent, and before any later response.
pub trait Handler: Send + Sync {
    /// `origin` is the id of the request that caused the event, if the transport shows that. It must
    /// not block.
    fn on_event(&self, origin: Option<u64>, event: Event);
}

impl Question {
    pub fn reply(self, answer: Result<Value, RpcError>) {
        // This fails only if the server no longer waits.
        let _ = self.answer.send(answer);
    }
}
