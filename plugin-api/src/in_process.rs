//! A host in the same process, for the test kit and for tools that are linked into a server.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use serde_json::Value;
use zmcp_plugin_abi::{Host, RStr, RString};

use crate::wire::HostRequest;

type Handler = Arc<dyn Fn(HostRequest) -> Value + Send + Sync>;

/// Handles the requests made through one [`Host`], until this value is dropped.
pub struct InProcessHost(u64);

impl InProcessHost {
    pub fn new(handler: impl Fn(HostRequest) -> Value + Send + Sync + 'static) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed);
        handlers().insert(id, Arc::new(handler));
        Self(id)
    }

    pub fn host(&self) -> Host {
        Host::new(self.0, host_callback)
    }
}

impl Drop for InProcessHost {
    fn drop(&mut self) {
        // Drop the handler only after the lock is released. It may own another `InProcessHost`,
        // whose `drop` takes the same lock.
        let _handler = handlers().remove(&self.0);
    }
}

fn handlers() -> MutexGuard<'static, BTreeMap<u64, Handler>> {
    static HANDLERS: Mutex<BTreeMap<u64, Handler>> = Mutex::new(BTreeMap::new());
    HANDLERS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn host_callback(id: u64, request: RStr<'_>) -> RString {
    let handler = handlers().get(&id).cloned();
    let reply = match (handler, serde_json::from_str(&request)) {
        (Some(handler), Ok(request)) => handler(request),
        (None, Ok(HostRequest::IsCancelled)) => true.into(),
        _ => Value::Null,
    };
    reply.to_string().into()
}
