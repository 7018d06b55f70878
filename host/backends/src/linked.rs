//! Tools that an embedding program has linked in. They run on its threads, with no sandbox.

use std::{path::PathBuf, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use zmcp_common::{limits::Pool, os};
use zmcp_config::Config;
use zmcp_pipeline::{Backend, Offer, Profile, Request, Response};
use zmcp_plugin_api::{
    __private::{InProcessHost, Registry},
    Tool,
    wire::HostRequest,
};
use zmcp_protocol::CallError;

use crate::plugin_api;

/// Half of tokio's pool of blocking threads, which also reads files and starts workers.
const CALLS_AT_ONCE: usize = 256;

pub struct LinkedTools {
    profile: Profile,
    offer: Arc<Offer>,
    registry: Arc<Registry>,
    data_dir: PathBuf,
}

impl LinkedTools {
    pub fn new(tools: Vec<Tool>, config: &Config) -> Self {
        let (name, registry) = (
            &config.server.name,
            Registry {
                tools,
                ..Registry::default()
            },
        );
        Self {
            profile: Profile {
                kind: "plugin",
                name: name.clone(),
                file: name.into(),
                turns: Some(Pool::new(CALLS_AT_ONCE)),
                ..Profile::default()
            },
            offer: Arc::new(plugin_api::offer(&registry.spec(), |_| ())),
            registry: registry.into(),
            data_dir: config.data_dir(name),
        }
    }
}

impl Backend for LinkedTools {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.offer.clone()
    }

    fn call<'a>(&'a self, mut request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        let (data_dir, observer) = (self.data_dir.clone(), request.observer.take());
        // Dropping the future drops the host, and the tool then sees its call as cancelled.
        let host = InProcessHost::new(move |request| match request {
            HostRequest::IsCancelled => json!(false),
            HostRequest::Settings => json!({}),
            HostRequest::Isolate { .. } | HostRequest::LogLevel => Value::Null,
            HostRequest::DataDir => {
                let _ = os::create_private_dir(&data_dir);
                json!(data_dir)
            }
            HostRequest::Event { event } => {
                if let Some(observer) = &observer {
                    observer(event);
                }
                Value::Null
            }
        });
        async move {
            let (registry, handle, json) = (
                self.registry.clone(),
                host.host(),
                plugin_api::encode(&request),
            );
            let turn = request.turn.take();
            let (reply, _turn) =
                os::blocking(move || (serde_json::to_vec(&registry.call(&json, handle)), turn))
                    .await;
            request
                .reserve_memory(reply.as_ref().map_or(0, Vec::len))
                .await;
            let name = &self.profile.name;
            let reply = reply.and_then(|json| serde_json::from_slice(&json));
            let reply =
                reply.map_err(|_| plugin_api::about_plugin(name, plugin_api::malformed()))?;
            plugin_api::response(name, request.operation, reply)
        }
        .boxed()
    }
}
