//! Lets a running call query the host and send events to it.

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

/// A handle to the running call. A function receives it by declaring a `&Context` parameter.
///
/// A clone may move to another thread, and may outlive the call. After the call has ended, progress
/// and log messages are dropped, but the `announce_*` methods still notify clients.
#[derive(Clone)]
pub struct Context {
    host: Host,
    call: Arc<CallState>,
}

struct CallState {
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
            call: Arc::new(CallState {
                capabilities,
                caller,
                round: Mutex::new(Round::new(input)),
            }),
        }
    }

    /// Returns whether the client has stopped waiting or the call has timed out. Check this in long
    /// loops.
    pub fn is_cancelled(&self) -> bool {
        self.request(&HostRequest::IsCancelled).unwrap_or(false)
    }

    /// Deserializes the table `[plugins.NAME.settings]` of `zmcp.toml`. A missing table is treated
    /// as an empty one.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_path_to_error::deserialize(self.request::<Value>(&HostRequest::Settings)?).map_err(
            |error| {
                serde::de::Error::custom(format!(
                    "this plugin's `settings` in zmcp.toml are wrong: {error}"
                ))
            },
        )
    }

    /// Returns this plugin's private data folder, which persists across restarts.
    pub fn data_dir(&self) -> PathBuf {
        self.request(&HostRequest::DataDir)
            .expect("every host gives a data folder")
    }

    /// Returns the authenticated caller, or `None` if the server has no authentication for this
    /// call.
    pub fn caller(&self) -> Option<&Caller> {
        self.call.caller.as_ref()
    }

    /// Returns the capabilities of the client that made this call.
    pub fn client(&self) -> &Capabilities {
        &self.call.capabilities
    }

    /// Reports the call's progress, if the client asked for progress notifications. `done` must
    /// increase from one report to the next, and `message` may be empty.
    pub fn progress(&self, done: f64, total: Option<f64>, message: &str) {
        let message = (!message.is_empty()).then(|| message.to_owned());
        self.send_event(Event::Progress {
            progress: done,
            total,
            message,
        });
    }

    /// Sends a string or any JSON value to the client's log, if the client has enabled that level.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.send_event(Event::Log {
            level,
            logger: None,
            data: data.into(),
        });
    }

    /// Makes the host evaluate the lists in `plugin!` again, and notify clients if they have
    /// changed.
    pub fn announce_lists_changed(&self) {
        self.send_event(Event::ListsChanged);
    }

    /// Tells the clients that subscribed to one of this plugin's resources to read it again.
    pub fn announce_resource_updated(&self, uri: impl Into<String>) {
        self.send_event(Event::ResourceUpdated { uri: uri.into() });
    }

    pub(crate) fn round(&self) -> MutexGuard<'_, Round> {
        self.call
            .round
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn send_event(&self, event: Event) {
        let _: serde_json::Result<()> = self.request(&HostRequest::Event { event });
    }

    pub(crate) fn request<T: DeserializeOwned>(
        &self,
        request: &HostRequest,
    ) -> serde_json::Result<T> {
        serde_json::from_str(&self.host.request(&serde_json::to_string(request)?))
    }
}
