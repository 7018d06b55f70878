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
use zmcp_protocol::{
    CallError, Incoming, Message, Method, Rejection, RequestId, Revision,
    typed_words::{self, KnownClient},
};

use crate::{
    batch,
    exchange::Exchange,
    lifecycle, lists,
    outbox::{Answer, Outbox},
    server::{Admission, Server},
    session::Session,
    subscriptions, task_methods,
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
                    let id = request.id.clone();
                    let start = || match Exchange::open(
                        self, session, caller, request, outbox, admission,
                    ) {
                        Ok(exchange) => answer(exchange),
                        Err(refusal) => Answered::Now(refusal),
                    };
                    match catch_unwind(AssertUnwindSafe(start)) {
                        Ok(Answered::Now(reply)) => Some(reply),
                        Ok(Answered::Later(answer)) => {
                            return session
                                .cancellable(id.clone(), AssertUnwindSafe(answer).catch_unwind())
                                .map(move |ended| ended?.unwrap_or_else(|_| Some(panicked(&id))))
                                .boxed();
                        }
                        Err(_) => Some(panicked(&id)),
                    }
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

enum Answered {
    Now(Reply),
    Later(Answer),
}

/// A method that changes the session is answered before this returns, since the next request may
/// depend on it and may already be waiting.
fn answer(mut exchange: Exchange) -> Answered {
    let checked = || exchange.call.check_rate().map(|()| &exchange);
    let reply = match exchange.method {
        Method::Initialize => checked().and_then(lifecycle::initialize),
        Method::Discover => checked().and_then(lifecycle::discover),
        Method::Ping => checked().and_then(Exchange::acknowledge),
        Method::SetLogLevel => checked().and_then(lifecycle::set_log_level),
        Method::Subscribe | Method::Unsubscribe => checked().and_then(subscriptions::change),
        Method::Listen => match checked().and_then(subscriptions::listen) {
            Ok(listening) => return Answered::Later(listening.boxed()),
            Err(error) => Err(error),
        },
        // A future is as large as its largest branch, so a tool call does not share one with the rest.
        Method::CallTool => {
            return Answered::Later(Box::pin(async move {
                if exchange.call.catalog.is_starting() {
                    Box::pin(wait_for_backends(&mut exchange)).await;
                }
                Some(match exchange.takes_tasks() {
                    true => Box::pin(task_methods::call_tool(exchange)).await,
                    false => exchange.call_tool().await,
                })
            }));
        }
        _ => {
            return Answered::Later(Box::pin(async move {
                wait_for_backends(&mut exchange).await;
                let reply = run(&exchange).await;
                Some(reply.unwrap_or_else(|error| exchange.call.fail(error)))
            }));
        }
    };
    Answered::Now(reply.unwrap_or_else(|error| exchange.call.fail(error)))
}

/// Holds a request back while a backend that is still starting may have what it asks for.
async fn wait_for_backends(exchange: &mut Exchange) {
    let (call, params) = (&mut exchange.call, &exchange.params);
    let (name, uri) = (params.text("name").unwrap_or_default(), params.text("uri"));
    match exchange.method {
        Method::CallTool => {
            call.wait_for_entry(|all| all.tools.contains_key(&name))
                .await
        }
        Method::GetPrompt => {
            call.wait_for_entry(|all| all.prompts.contains_key(&name))
                .await
        }
        Method::ReadResource => {
            let uri = uri.unwrap_or_default();
            call.wait_for_entry(|all| all.has_provider(&uri)).await;
        }
        Method::Complete
        | Method::ListSkills
        | Method::GetSkill
        | Method::ReadDirectory
        | Method::GetTask
        | Method::UpdateTask
        | Method::CancelTask => {}
        _ => call.wait_for_lists().await,
    }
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
            let mut values = given.collect();
            if let Some(prompt) = call
                .catalog
                .prompts
                .get(&name)
                .filter(|_| exchange.known_client() != KnownClient::Other)
            {
                typed_words::hand_on(&prompt.spec, &mut values)?;
            }
            call.get_prompt(&name, values, exchange).await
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
        Method::GetTask | Method::UpdateTask | Method::CancelTask => {
            task_methods::answer(exchange).await
        }
        _ => lists::answer(exchange).await,
    }
}

/// The reply to a request whose handler has panicked. Over stdio, a client would otherwise wait forever.
fn panicked(id: &RequestId) -> Reply {
    // An error with an id is the same in every revision.
    Reply::error(Some(id), &CallError::panicked(), Revision::LATEST)
}
