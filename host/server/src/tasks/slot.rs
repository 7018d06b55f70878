//! Where a tool call keeps its task, if it gets one.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Map, Value};
use zmcp_pipeline::Observer;
use zmcp_plugin_api::wire::InputRequest;
use zmcp_protocol::{CallError, ErrorKind};

use super::task::Task;
use crate::Server;

pub struct TaskSlot {
    pub task: OnceLock<Arc<Task>>,
    /// Reports to the request's own stream. That stream cannot end until this is dropped.
    of_request: Mutex<Option<Observer>>,
}

impl TaskSlot {
    pub fn new(of_request: Option<Observer>) -> Arc<Self> {
        Arc::new(Self {
            task: OnceLock::new(),
            of_request: Mutex::new(of_request),
        })
    }

    pub fn fill(&self, task: Arc<Task>) {
        self.task.get_or_init(|| task);
        self.of_request.lock().take();
    }

    pub fn observer(self: &Arc<Self>) -> Observer {
        let slot = self.clone();
        Arc::new(
            move |event| match (slot.task.get(), &*slot.of_request.lock()) {
                (Some(task), _) => task.report(event),
                (None, Some(observe)) => observe(event),
                (None, None) => {}
            },
        )
    }
}

/// Has a task's client answer questions, which it sees when it polls.
pub async fn ask(
    task: &Task,
    requests: BTreeMap<String, InputRequest>,
    server: &Server,
    time_limit: Duration,
) -> Result<Map<String, Value>, CallError> {
    let size = serde_json::to_string(&requests).map_or(0, |json| json.len());
    let asking = task.ask(requests, server.tasks.reserve(&task.caller, size)?);
    match tokio::time::timeout(time_limit, server.closing.run_until_cancelled(asking)).await {
        Ok(Some(answers)) => Ok(answers),
        Ok(None) => {
            Err(ErrorKind::Stopped.failed("The server stopped before the client answered."))
        }
        Err(_) => Err(ErrorKind::InputFailed.failed(format!(
            "The client did not answer within {time_limit:?} (`limits.input_timeout` in zmcp.toml)."
        ))),
    }
}
