//! Tools that are linked into the serving program, and run on its threads.

use std::{path::PathBuf, sync::Arc};

use serde_json::{Value, json};
use zmcp_plugin_api::{
    __private::{InProcessHost, Registry},
    Tool,
    wire::{HostRequest, Request, Spec},
};

use super::{CallFailure, Observer, Plugin};
use crate::{config::Config, protocol::PluginReply, sys};

pub struct Linked {
    pub name: String,
    pub spec: Arc<Spec>,
    registry: Arc<Registry>,
    data_dir: PathBuf,
}

impl Plugin {
    pub fn linked(tools: Vec<Tool>, config: &Config) -> Self {
        let (name, registry) = (
            config.server.name.clone(),
            Registry {
                tools,
                ..Registry::default()
            },
        );
        Self::Linked(Arc::new(Linked {
            spec: registry.spec().into(),
            registry: registry.into(),
            data_dir: config.data_dir(&name),
            name,
        }))
    }
}

impl Linked {
    pub async fn call(
        &self,
        request: &Request<'_>,
        observer: Option<Observer>,
    ) -> Result<PluginReply, CallFailure> {
        let data_dir = self.data_dir.clone();
        // Once this future is dropped, so is the host, and the call finds itself cancelled.
        let host = InProcessHost::new(move |request| match request {
            HostRequest::IsCancelled => json!(false),
            HostRequest::Settings => json!({}),
            HostRequest::Isolate { .. } => Value::Null,
            HostRequest::DataDir => {
                let _ = sys::create_private_dir(&data_dir);
                json!(data_dir)
            }
            HostRequest::Event { event } => {
                if let Some(observer) = &observer {
                    observer(event);
                }
                Value::Null
            }
        });
        let (registry, handle) = (self.registry.clone(), host.host());
        let request = serde_json::to_string(request).expect("a request is plain JSON");
        let reply = tokio::task::spawn_blocking(move || {
            serde_json::to_vec(&registry.call(&request, handle))
        });
        let reply = reply.await.map_err(|_| CallFailure::Stopped)?;
        reply
            .and_then(|json| serde_json::from_slice(&json))
            .map_err(|_| CallFailure::Malformed)
    }
}
