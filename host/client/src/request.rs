//! Writes a request in the server's revision, and sends it.

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use zmcp_protocol::{Members, Revision, schema::plain};

use crate::{Client, RequestError, message::Outcome, transport::Labels};

pub struct Outgoing {
    pub id: u64,
    method: &'static str,
    params: Members,
    /// The capabilities of whoever the request is made for. Only a 2026-07-28 server receives them,
    /// since earlier revisions have no capabilities for one request.
    pub capabilities: Option<Value>,
    pub wants_progress: bool,
    pub wants_log: bool,
}

#[derive(Serialize)]
struct Envelope<'a> {
    jsonrpc: &'static str,
    id: u64,
    method: &'static str,
    params: Params<'a>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(flatten)]
    own: &'a Members,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta<'a>>,
}

#[derive(Serialize)]
struct Meta<'a> {
    #[serde(rename = "progressToken", skip_serializing_if = "Option::is_none")]
    progress_token: Option<u64>,
    #[serde(flatten)]
    context: Option<Context<'a>>,
}

/// What each request of 2026-07-28 says in place of a handshake.
#[derive(Serialize)]
struct Context<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    revision: Revision,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    client: Value,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: &'a Value,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    #[serde(skip_serializing_if = "Option::is_none")]
    log_level: Option<&'static str>,
}

impl Outgoing {
    /// Adds a parameter.
    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        let value = serde_json::value::to_raw_value(value).expect("a parameter is plain JSON");
        self.params.insert(key.to_owned(), value);
        self
    }

    fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.params.get(key)?.get()).ok()
    }
}

impl Client {
    /// Begins a request, which has a new id.
    pub fn outgoing(&self, method: &'static str) -> Outgoing {
        Outgoing {
            id: self.peer.next_id(),
            method,
            params: Members::new(),
            capabilities: None,
            wants_progress: false,
            wants_log: false,
        }
    }

    /// Makes one round trip, and returns the result unchanged, even if it asks for more input.
    /// Dropping the future cancels the request.
    pub async fn request(&self, request: Outgoing) -> Outcome {
        let session = *self.session.borrow();
        let outcome = self.send(&request, self.server.has_handshake).await;
        let Err(RequestError::SessionExpired { is_certain }) = outcome else {
            return outcome;
        };
        Box::pin(self.reopen(session)).await?;
        if is_certain {
            Box::pin(self.send(&request, self.server.has_handshake)).await
        } else {
            outcome
        }
    }

    pub(crate) async fn send(&self, request: &Outgoing, has_handshake: bool) -> Outcome {
        let context = (!has_handshake).then(|| Context {
            revision: Revision::LATEST,
            client: self.options.client_info(),
            capabilities: (request.capabilities.as_ref()).unwrap_or(&self.options.capabilities),
            log_level: request.wants_log.then_some("debug"),
        });
        let meta = Meta {
            progress_token: request.wants_progress.then_some(request.id),
            context,
        };
        let envelope = Envelope {
            jsonrpc: "2.0",
            id: request.id,
            method: request.method,
            params: Params {
                own: &request.params,
                meta: Some(meta).filter(|_| request.wants_progress || !has_handshake),
            },
        };
        let json = serde_json::to_string(&envelope).expect("a request is plain JSON");
        let mut labels = Labels::of(request.method);
        if self.peer.transport.has_labels() {
            labels.values = self.label_values(request);
        }
        self.peer.request(request.id, json, labels).await
    }

    fn label_values(&self, request: &Outgoing) -> Vec<(String, String)> {
        let Some(name) = ["name", "uri", "taskId"]
            .into_iter()
            .find_map(|key| request.text(key))
        else {
            return Vec::new();
        };
        let mut values = Vec::new();
        if request.method == "tools/call"
            && let Some(mirrors) = self.mirrors.lock().get(&name)
        {
            let arguments = request.params.get("arguments").map(Box::as_ref);
            let arguments = arguments.map_or("{}", RawValue::get);
            let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
            for mirror in mirrors {
                let value = mirror
                    .path
                    .iter()
                    .fold(&arguments, |within, key| &within[key]);
                values.extend((!value.is_null()).then(|| (mirror.header.clone(), plain(value))));
            }
        }
        values.push(("Mcp-Name".to_owned(), name));
        values
    }
}
