//! Calls a tool that runs only as a task of 2025-11-25, and waits for its result.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Client, Outgoing, message::Outcome};

/// Cancels the task, unless its id has been cleared.
struct CancelOnDrop(Arc<Client>, Option<String>);

impl Client {
    /// Sends `call` as a task, and then `wait`, which must be a `tasks/result`. The caller makes both, so
    /// that it knows the ids with which events will come. Dropping the future cancels the task.
    pub async fn request_as_task(self: &Arc<Self>, call: Outgoing, wait: Outgoing) -> Outcome {
        let created = self.request(call.with("task", &json!({}))).await?;
        let parsed: Value = serde_json::from_str(created.get()).unwrap_or_default();
        let Some(id) = parsed["task"]["taskId"].as_str() else {
            // The server has answered at once.
            return Ok(created);
        };
        let mut guard = CancelOnDrop(self.clone(), Some(id.to_owned()));
        let outcome = self.request(wait.with("taskId", id)).await;
        guard.1 = None;
        outcome
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some(id), Ok(_)) = (self.1.take(), tokio::runtime::Handle::try_current()) {
            let client = self.0.clone();
            self.0.peer.spawn(async move {
                let request = client.request(client.outgoing("tasks/cancel").with("taskId", &id));
                let _ = tokio::time::timeout(client.options.timeout.time, request).await;
            });
        }
    }
}
