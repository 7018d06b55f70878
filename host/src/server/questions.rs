//! Requests from the server to a client of an older revision, and the wait for their answers.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::{sync::oneshot, time::timeout};
use zmcp_plugin_api::wire::InputRequest;

use super::{exchange::Exchange, older, random_token};
use crate::protocol::{self, RequestId, Response, RpcError};

/// One session's open questions.
#[derive(Default)]
pub struct Questions(Mutex<HashMap<RequestId, oneshot::Sender<Response>>>);

impl Questions {
    /// An answer that nobody waits for is passed over.
    pub fn take_answer(&self, response: Response) {
        if let Some(waiting) = response.id.as_ref().and_then(|id| self.0.lock().remove(id)) {
            let _ = waiting.send(response);
        }
    }
}

pub async fn ask_all(
    exchange: &Exchange,
    requests: BTreeMap<String, InputRequest>,
) -> Result<Map<String, Value>, RpcError> {
    if exchange.outbox.is_closed() {
        return Err(RpcError::internal(
            "The call needs input from the client, which is not reading an event stream.",
        ));
    }
    let patience = exchange.catalog.config.limits.input_timeout.0;
    let all = try_join_all(
        requests
            .into_iter()
            .map(|(key, request)| ask(exchange, key, request)),
    );
    // Once the stream is gone the result could never be delivered.
    let answers = async {
        tokio::select! {
            answers = timeout(patience, all) => Some(answers),
            () = exchange.outbox.closed() => None,
        }
    };
    match exchange
        .session
        .while_open(&exchange.server, answers)
        .await
        .flatten()
    {
        Some(Ok(answers)) => answers.map(Map::from_iter),
        Some(Err(_)) => Err(RpcError::internal(format!(
            "The client did not answer within {patience:?} (`limits.input_timeout` in zmcp.toml)."
        ))),
        None => Err(RpcError::internal(
            "The connection was closed before the client answered.",
        )),
    }
}

async fn ask(
    exchange: &Exchange,
    key: String,
    mut request: InputRequest,
) -> Result<(String, Value), RpcError> {
    older::input_request(&mut request, exchange.client.revision);
    (request.params.values_mut()).for_each(|value| exchange.redactor.value(value));
    // Random, since a session may have been served by another replica before.
    let open = OpenQuestion {
        exchange,
        id: RequestId::Text(random_token()),
    };
    let (sender, response) = oneshot::channel();
    exchange
        .session
        .questions
        .0
        .lock()
        .insert(open.id.clone(), sender);
    exchange.outbox.push(protocol::request(&open.id, &request));
    let answer = match response.await.map(|response| response.outcome) {
        Ok(Ok(result)) => serde_json::from_str(result.get()).map_err(|error| error.to_string()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    let failed = |reason| {
        RpcError::internal(format!(
            "The client did not answer {}: {reason}",
            json!(request.method)
        ))
    };
    Ok((key, answer.map_err(failed)?))
}

/// Withdraws a question that is dropped unanswered, so that the client can close its dialog.
struct OpenQuestion<'a> {
    exchange: &'a Exchange,
    id: RequestId,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if self
            .exchange
            .session
            .questions
            .0
            .lock()
            .remove(&self.id)
            .is_some()
        {
            self.exchange.outbox.push(protocol::notification(
                "notifications/cancelled",
                json!({ "requestId": self.id }),
            ));
        }
    }
}
