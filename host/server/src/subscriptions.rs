//! `subscriptions/listen`, and the older `resources/subscribe` and unsolicited notifications.

use serde::{Deserialize, Serialize};
use serde_json::json;
use zmcp_pipeline::{Caller, Reply, catalog::Lists};
use zmcp_protocol::{CallError, Method, outgoing, tasks};

use crate::{Server, exchange::Exchange, outbox::Outbox, session::Session};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "is_false")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "is_false")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "is_false")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_subscriptions: Vec<String>,
    /// It is not acknowledged, so the client polls.
    #[serde(skip_serializing)]
    task_ids: Vec<String>,
}

/// Starts a subscription. The future must not hold a catalog snapshot, which would keep replaced
/// plugins running.
pub fn listen(
    exchange: &Exchange,
) -> Result<impl Future<Output = Option<Reply>> + use<>, CallError> {
    #[derive(Deserialize)]
    struct Params {
        notifications: Filter,
    }
    let mut filter = exchange.params.read::<Params>()?.notifications;
    if !filter.task_ids.is_empty() && !exchange.takes_tasks() {
        return Err(tasks::missing_extension());
    }
    filter
        .resource_subscriptions
        .retain(|uri| check_may_subscribe(exchange, uri).is_ok());
    let stream = exchange.server.open_stream(&exchange.call.caller)?;
    let listener = exchange.server.listeners.add();
    listener.follow(Lists {
        tools: filter.tools_list_changed,
        prompts: filter.prompts_list_changed,
        resources: filter.resources_list_changed,
    });
    filter
        .resource_subscriptions
        .iter()
        .try_for_each(|uri| listener.subscribe(uri, &exchange.server.pipeline))?;

    let meta = json!({ "io.modelcontextprotocol/subscriptionId": exchange.call.id });
    let acknowledgement = json!({ "_meta": meta, "notifications": filter });
    exchange.outbox.push(outgoing::notification(
        "notifications/subscriptions/acknowledged",
        acknowledgement,
    ));
    let (server, session) = (exchange.server.clone(), exchange.session.clone());
    let (id, outbox) = (exchange.call.id.clone(), exchange.outbox.clone());
    let is_stdio = matches!(exchange.call.caller, Caller::Local(_));
    Ok(async move {
        let _stream = stream;
        session
            .while_open(
                &server.closing,
                listener.forward(&outbox, &json!({ "_meta": meta })),
            )
            .await;
        let final_result =
            outgoing::result(&id, &json!({ "resultType": "complete", "_meta": meta }));
        if !is_stdio {
            return Some(Reply {
                json: final_result.into(),
                error: None,
            });
        }
        // Stdio has no stream to close, so MCP has the server cancel the subscription as well.
        outbox.push(final_result);
        outbox.push(outgoing::notification(
            "notifications/cancelled",
            json!({ "_meta": meta, "requestId": id }),
        ));
        None
    })
}

/// `resources/subscribe` and `resources/unsubscribe`.
pub fn change(exchange: &Exchange) -> Result<Reply, CallError> {
    #[derive(Deserialize)]
    struct Params {
        uri: String,
    }
    let (Params { uri }, listener) = (
        exchange.params.read()?,
        exchange.session.listener(&exchange.server.listeners),
    );
    if exchange.method == Method::Subscribe {
        check_may_subscribe(exchange, &uri)?;
        listener.subscribe(&uri, &exchange.server.pipeline)?;
    } else {
        listener.unsubscribe(&uri);
    }
    exchange.acknowledge()
}

impl Server {
    /// Sends notifications to an `initialize`-based session, until it or the server closes.
    pub(crate) async fn notify(&self, session: &Session, outbox: Outbox) {
        session
            .while_open(
                &self.closing,
                session
                    .listener(&self.listeners)
                    .forward(&outbox, &json!({})),
            )
            .await;
    }
}

fn check_may_subscribe(exchange: &Exchange, uri: &str) -> Result<(), CallError> {
    let offerer = exchange.call.catalog.offerer_of(uri);
    offerer.map_or(Ok(()), |offerer| {
        exchange.call.caller.require_scopes(&offerer.scopes)
    })
}

fn is_false(flag: &bool) -> bool {
    !flag
}
