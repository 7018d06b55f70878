//! What a running call can learn from the host, and tell it.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::de::DeserializeOwned;
use serde_json::Value;
use zmcp_plugin_abi::Host;

use crate::{
    input::Round,
    wire::{Caller, Capabilities, Event, HostRequest, Input, LogLevel},
};

/// The call that is running. A function gets it by taking a `&Context` parameter.
///
/// A clone may move to another thread, and may outlive the call. Progress and log messages are
/// then dropped, while announcements still reach every client.
#[derive(Clone)]
pub struct Context {
    host: Host,
    call: Arc<Call>,
}

struct Call {
    capabilities: Capabilities,
    caller: Option<Caller>,
    round: Mutex<Round>,
}

impl Context {
    pub(crate) fn new(
        host: Host,
        capabilities: Capabilities,
        caller: Option<Caller>,
        input: Input,
    ) -> Self {
        Self {
            host,
            call: Arc::new(Call {
                capabilities,
                caller,
                round: Mutex::new(Round::new(input)),
            }),
        }
    }

    /// Whether the client has stopped waiting, or the call's time is up. Check it in long loops.
    pub fn is_cancelled(&self) -> bool {
        self.request(&HostRequest::IsCancelled).unwrap_or(false)
    }

    /// The table `[plugins.NAME.settings]` of `zmcp.toml`, which is empty where there is none.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_path_to_error::deserialize(self.request::<Value>(&HostRequest::Settings)?).map_err(
            |error| {
                serde::de::Error::custom(format!(
                    "this plugin's `settings` in zmcp.toml are wrong: {error}"
                ))
            },
        )
    }

    /// A folder of this plugin's own, which lasts between runs.
    pub fn data_dir(&self) -> PathBuf {
        self.request(&HostRequest::DataDir)
            .expect("every host gives a data folder")
    }

    /// Who made this call. `None` where the server has no authentication for it.
    pub fn caller(&self) -> Option<&Caller> {
        self.call.caller.as_ref()
    }

    /// What the client that made this call can do.
    pub fn client(&self) -> &Capabilities {
        &self.call.capabilities
    }

    /// Says how far the call has come, where the client wants to know. `done` must grow from one
    /// report to the next, and `message` may be empty.
    pub fn progress(&self, done: f64, total: Option<f64>, message: &str) {
        let message = (!message.is_empty()).then(|| message.to_owned());
        self.tell(Event::Progress {
            progress: done,
            total,
            message,
        });
    }

    /// Sends a text or any JSON to the client's log, where it wants that level.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.tell(Event::Log {
            level,
            data: data.into(),
        });
    }

    /// Has the lists in `plugin!` evaluated again, and tells clients of any difference.
    pub fn announce_lists_changed(&self) {
        self.tell(Event::ListsChanged);
    }

    /// Tells the clients that subscribed to one of this plugin's resources to read it again.
    pub fn announce_resource_updated(&self, uri: impl Into<String>) {
        self.tell(Event::ResourceUpdated { uri: uri.into() });
    }

    pub(crate) fn round(&self) -> MutexGuard<'_, Round> {
        self.call
            .round
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn tell(&self, event: Event) {
        let _: serde_json::Result<()> = self.request(&HostRequest::Event { event });
    }

    pub(crate) fn request<T: DeserializeOwned>(
        &self,
        request: &HostRequest,
    ) -> serde_json::Result<T> {
        serde_json::from_str(&self.host.request(&serde_json::to_string(request)?))
    }
}
