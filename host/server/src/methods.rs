//! Takes a message from a transport to the method that answers it.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures_util::{FutureExt, future::ready};
use serde::Deserialize;
use zmcp_pipeline::{Caller, Reference, Reply};
use zmcp_plugin_api::wire::CompletionRequest;
use zmcp_protocol::{CallError, Incoming, Message, Method, Rejection, RequestId, Revision};

use crate::{
    batch,
    exchange::Exchange,
    lifecycle, lists,
    outbox::{Answer, Outbox},
    server::{Admission, Server},
    session::Session,
    subscriptions,
};

impl Server {
    pub(crate) fn parse(&self, bytes: &[u8]) -> Incoming {
        let (max_batch, max_memory) =
            (self.limits.calls_in_flight.get(), self.limits.buffered_size);
        catch_unwind(|| Incoming::parse(bytes, max_batch, max_memory)).unwrap_or_else(|_| {
            Incoming::Single(Message::Invalid(Rejection {
                id: None,
                error: CallError::panicked(),
            }))
        })
    }

    /// Changes to the session happen before this returns, so call it in the order of arrival. The
    /// answers may then run concurrently.
    pub(crate) fn accept(
        self: &Arc<Self>,
        session: &Arc<Session>,
        caller: &Caller,
        incoming: Incoming,
        outbox: &Outbox,
        mut admission: Admission,
    ) -> Answer {
        let accept_one = |message, admission| {
            let reply = match message {
                Message::Request(request) => {
                    return answer_despite_panic(request.id.clone(), || {
                        match Exchange::open(self, session, caller, request, outbox, admission) {
                            Ok(exchange) => answer(exchange),
                            Err(rejection) => ready(Some(session.refuse(&rejection))).boxed(),
                        }
                    });
                }
                Message::Invalid(rejection) => Some(session.refuse(&rejection)),
                Message::Notification(notification) => {
                    session.take_notification(&notification);
                    None
                }
                Message::Response(response) => {
                    session.questions.take_answer(response);
                    None
                }
            };
            ready(reply).boxed()
        };
        match incoming {
            Incoming::Single(message) => accept_one(message, admission),
            Incoming::Batch(messages) => {
                batch::accept(self, session, caller, messages, |message| {
                    let part = admission.split(&message);
                    accept_one(message, part)
                })
            }
        }
    }
}

/// A method that changes the session is answered before this returns, since the next request may
/// depend on it and may already be waiting.
fn answer(exchange: Exchange) -> Answer {
    let (call, session) = (&exchange.call, exchange.session.clone());
    let checked = || call.check_rate().map(|()| &exchange);
    let reply = match exchange.method {
        Method::Initialize => checked().and_then(lifecycle::initialize),
        Method::Discover => checked().and_then(lifecycle::discover),
        Method::Ping => checked().and_then(Exchange::acknowledge),
        Method::SetLogLevel => checked().and_then(lifecycle::set_log_level),
        Method::Subscribe | Method::Unsubscribe => checked().and_then(subscriptions::change),
        Method::Listen => match checked().and_then(subscriptions::listen) {
            Ok(listening) => {
                return session
                    .cancellable(call.id.clone(), listening)
                    .map(Option::flatten)
                    .boxed();
            }
            Err(error) => Err(error),
        },
        // Each future is boxed at once, since it is large and would be copied into every wrapper.
        Method::CallTool => {
            return session
                .cancellable(
                    call.id.clone(),
                    Box::pin(async move {
                        let name = exchange.params.text("name");
                        exchange
                            .call
                            .call_tool(name.as_deref(), exchange.arguments(), &exchange)
                            .await
                    }),
                )
                .boxed();
        }
        _ => {
            return session
                .cancellable(
                    call.id.clone(),
                    Box::pin(async move {
                        run(&exchange)
                            .await
                            .unwrap_or_else(|error| exchange.call.fail(error))
                    }),
                )
                .boxed();
        }
    };
    ready(Some(reply.unwrap_or_else(|error| call.fail(error)))).boxed()
}

/// The other methods that may have to wait.
async fn run(exchange: &Exchange) -> Result<Reply, CallError> {
    #[derive(Deserialize)]
    struct GetPrompt {
        name: String,
        arguments: Option<BTreeMap<String, Option<String>>>,
    }
    #[derive(Deserialize)]
    struct ReadResource {
        uri: String,
    }
    #[derive(Deserialize)]
    struct Complete {
        r#ref: Reference,
        argument: Argument,
        context: Option<Context>,
    }
    #[derive(Deserialize)]
    struct Argument {
        name: String,
        value: String,
    }
    #[derive(Default, Deserialize)]
    struct Context {
        #[serde(default)]
        arguments: BTreeMap<String, String>,
    }
    let (call, params) = (&exchange.call, &exchange.params);
    match exchange.method {
        Method::GetPrompt => {
            let GetPrompt { name, arguments } = params.read()?;
            let given = arguments
                .into_iter()
                .flatten()
                .filter_map(|(name, value)| Some((name, value?)));
            call.get_prompt(&name, given.collect(), exchange).await
        }
        Method::ReadResource => {
            call.read_resource(&params.read::<ReadResource>()?.uri, exchange)
                .await
        }
        Method::Complete => {
            let Complete {
                r#ref,
                argument,
                context,
            } = params.read()?;
            let others = context.unwrap_or_default().arguments;
            let request = CompletionRequest {
                argument: argument.name,
                value: argument.value,
                others,
            };
            call.complete(&r#ref, &request, exchange).await
        }
        _ => lists::answer(exchange).await,
    }
}

/// Answers with an error if `start`, or the answer that it returns, panics. Over stdio, a client
/// would otherwise wait forever.
fn answer_despite_panic(id: RequestId, start: impl FnOnce() -> Answer) -> Answer {
    // An error with an id is the same in every revision.
    let failed = move || {
        Some(Reply::error(
            Some(&id),
            &CallError::panicked(),
            Revision::LATEST,
        ))
    };
    match catch_unwind(AssertUnwindSafe(start)) {
        Ok(answer) => AssertUnwindSafe(answer)
            .catch_unwind()
            .map(move |answered| answered.unwrap_or_else(|_| failed()))
            .boxed(),
        Err(_) => ready(failed()).boxed(),
    }
}
