//! Answers what a plugin asks of the host.

use std::sync::{
    atomic::{AtomicU64, Ordering::Relaxed},
    mpsc,
};

use serde_json::{Value, json};
use zmcp_plugin_api::wire::{HostRequest, Reply};

use super::{WORKER, Worker};
use crate::library::frame::Kind;

pub fn answer(call_id: u64, request: &[u8]) -> String {
    let (Some(worker), Ok(request)) = (WORKER.get(), serde_json::from_slice(request)) else {
        return "null".into();
    };
    let reply = match request {
        // A call that has already ended also counts as cancelled.
        HostRequest::IsCancelled => json!(worker.calls.lock().get(&call_id) != Some(&false)),
        HostRequest::Settings => json!(worker.start.settings),
        HostRequest::DataDir => json!(worker.start.data_dir),
        HostRequest::LogLevel => json!(worker.start.log_level),
        HostRequest::Event { event } => {
            let event = json!(event).to_string();
            if event.len() <= worker.start.max_reply {
                worker.send(Kind::Event, call_id, event.as_bytes());
            }
            Value::Null
        }
        HostRequest::Isolate { job } => return isolate(worker, &json!(job).to_string()),
    };
    reply.to_string()
}

fn isolate(worker: &Worker, job: &str) -> String {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    if job.len() > worker.start.max_reply {
        return json!(<Reply>::Failed(
            "its arguments are larger than `limits.message_size`".to_owned()
        ))
        .to_string();
    }
    let (id, (sender, reply)) = (LAST_ID.fetch_add(1, Relaxed), mpsc::channel());
    worker.jobs.lock().insert(id, sender);
    worker.send(Kind::Isolate, id, job.as_bytes());
    reply.recv().unwrap_or_default()
}
