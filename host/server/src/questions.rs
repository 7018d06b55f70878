//! Requests from the server to a client of an older revision, and the wait for their answers.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use zmcp_plugin_api::wire::InputRequest;
use zmcp_protocol::{
    CallError, ErrorKind, RequestId, Response, Revision, is_url_elicitation, outgoing,
};

use crate::{outbox::Outbox, seal::random_token};

/// One session's open questions.
#[derive(Default)]
pub struct Questions(Mutex<HashMap<RequestId, oneshot::Sender<Response>>>);

impl Questions {
    /// An answer that nobody waits for is ignored.
    pub fn take_answer(&self, response: Response) {
        if let Some(waiting) = response.id.as_ref().and_then(|id| self.0.lock().remove(id)) {
            let _ = waiting.send(response);
        }
    }

    pub fn is_any_open(&self) -> bool {
        !self.0.lock().is_empty()
    }

    /// Returns the answers under the keys of their questions.
    pub async fn ask_all(
        &self,
        requests: BTreeMap<String, InputRequest>,
        outbox: &Outbox,
        revision: Revision,
        timeout: Duration,
    ) -> Result<Map<String, Value>, CallError> {
        if outbox.is_closed() {
            return Err(ErrorKind::InputFailed.failed(
                "The call needs input from the client, which is not reading an event stream.",
            ));
        }
        let asking = requests.into_iter().map(|(key, mut request)| async move {
            if is_url_elicitation(&request.params) && revision.has_elicitation_ids() {
                request
                    .params
                    .insert("elicitationId".to_owned(), random_token().into());
            }
            let answer = self.ask(&request, outbox).await.map_err(|reason| {
                ErrorKind::InputFailed.failed(format!(
                    "The client did not answer {}: {reason}",
                    json!(request.method)
                ))
            });
            answer.map(|answer| (key, answer))
        });
        let answers = tokio::time::timeout(timeout, try_join_all(asking)).await.map_err(|_| {
            ErrorKind::InputFailed.failed(format!("The client did not answer within {timeout:?} (`limits.input_timeout` in zmcp.toml)."))
        });
        answers?.map(Map::from_iter)
    }

    async fn ask(&self, request: &InputRequest, outbox: &Outbox) -> Result<Value, String> {
        // The id is random, since another replica may have served this session before.
        let open = OpenQuestion {
            questions: self,
            outbox,
            id: RequestId::Text(random_token()),
        };
        let (sender, response) = oneshot::channel();
        self.0.lock().insert(open.id.clone(), sender);
        outbox.push(outgoing::request(&open.id, request));
        match response.await.map_err(|error| error.to_string())?.outcome {
            Ok(result) => serde_json::from_str(result.get()).map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Withdraws a question that is dropped unanswered, so that the client can close its dialog.
struct OpenQuestion<'a> {
    questions: &'a Questions,
    outbox: &'a Outbox,
    id: RequestId,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if self.questions.0.lock().remove(&self.id).is_some() {
            let params = json!({ "requestId": self.id });
            self.outbox
                .push(outgoing::notification("notifications/cancelled", params));
        }
    }
}
