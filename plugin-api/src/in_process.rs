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

/// Answers the requests of one [`Host`] for as long as it is held.
pub struct InProcessHost(u64);

impl InProcessHost {
    pub fn new(handler: impl Fn(HostRequest) -> Value + Send + Sync + 'static) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed);
        handlers().insert(id, Arc::new(handler));
        Self(id)
    }

    pub fn host(&self) -> Host {
        Host::new(self.0, answer)
    }
}

impl Drop for InProcessHost {
    fn drop(&mut self) {
        // Dropped once the lock is free, since a handler may own another host.
        let _handler = handlers().remove(&self.0);
    }
}

fn handlers() -> MutexGuard<'static, BTreeMap<u64, Handler>> {
    static HANDLERS: Mutex<BTreeMap<u64, Handler>> = Mutex::new(BTreeMap::new());
    HANDLERS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn answer(id: u64, request: RStr<'_>) -> RString {
    let handler = handlers().get(&id).cloned();
    let reply = match (handler, serde_json::from_str(&request)) {
        (Some(handler), Ok(request)) => handler(request),
        (None, Ok(HostRequest::IsCancelled)) => true.into(),
        _ => Value::Null,
    };
    reply.to_string().into()
}
