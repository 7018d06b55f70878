//! Calls a plugin at the start and at the end of its worker's life.

use std::{
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use tokio::runtime::Runtime;
use zmcp_plugin_api::{
    __private::{log::Level, write_to_log},
    wire::{Description, Method, Reply},
};

use super::{
    Worker,
    load::{self, Module},
};

/// How long a plugin has for flushing its state.
pub const STOP_TIME: Duration = Duration::from_secs(2);

impl Worker {
    /// Loads the library if this is its first use.
    pub(super) fn module(&self) -> &Module {
        self.module.get_or_init(|| {
            let module = load::load(&self.library).unwrap_or_else(|reason| self.give_up(&reason));
            // The ABI promises a `describe` before the first call.
            let mut description = module.describe();
            if self.start.hooks.describe {
                description = self.call_hook(&module, Method::Describe);
                if let Ok(Description::Failed(reason)) = serde_json::from_slice(&description) {
                    self.give_up(&format!(
                        "it cannot list its tools: {}",
                        reason.trim_end_matches('.')
                    ));
                }
            }
            *self.first_description.lock() = Some(description);
            module
        })
    }

    pub(super) fn describe(&self) -> Vec<u8> {
        let module = self.module();
        let first = self.first_description.lock().take();
        first.unwrap_or_else(|| match self.start.hooks.describe {
            true => self.call_hook(module, Method::Describe),
            false => module.describe(),
        })
    }

    /// Returns once the plugin has flushed its state, or has had its time for that.
    pub(super) fn stop(&'static self, pool: &Runtime) {
        let Some(module) = self.module.get().filter(|_| self.start.hooks.stop) else {
            return;
        };
        self.calls.lock().clear();
        let (sender, reply) = mpsc::channel();
        pool.spawn_blocking(move || sender.send(self.call_hook(module, Method::Stop)));
        let failure = match reply
            .recv_timeout(STOP_TIME)
            .map(|json| serde_json::from_slice::<Reply>(&json))
        {
            Ok(Ok(Reply::Failed(reason))) => format!("it failed to stop cleanly: {reason}"),
            Ok(_) => return,
            Err(_) => format!("it did not stop within {STOP_TIME:?}, so it is ended"),
        };
        write_to_log(Level::Error, &failure);
    }

    fn call_hook(&self, module: &Module, method: Method) -> Vec<u8> {
        // The host's own ids count upwards.
        static NEXT_ID: AtomicU64 = AtomicU64::new(u64::MAX);
        let call_id = NEXT_ID.fetch_sub(1, Relaxed);
        self.calls.lock().insert(call_id, false);
        let reply = module.call(call_id, method.hook_request(), <[u8]>::to_vec);
        self.calls.lock().remove(&call_id);
        reply
    }
}
