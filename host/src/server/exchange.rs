//! One request on its way to a reply.

use std::sync::Arc;

use futures_util::{FutureExt, future::ready};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Map;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    Answer, Outbox, Server, Session, completion,
    identify::{Client, identify},
    lifecycle::{self, Implementation},
    method::Method,
    prompts, reports, resources, subscriptions, tools,
};
use crate::{
    catalog::Catalog,
    plugins::Plugin,
    protocol::{Caller, Params, Rejection, Reply, Request, RequestId, RpcError},
    secrets::Redactor,
};

pub struct Exchange {
    pub id: RequestId,
    pub method: Method,
    pub params: Params,
    pub client: Client,
    pub caller: Caller,
    /// The snapshot that this request sees from start to end.
    pub catalog: Arc<Catalog>,
    pub server: Arc<Server>,
    pub session: Arc<Session>,
    pub outbox: Outbox,
    /// Every result, error, report and question of this request passes through it.
    pub redactor: Redactor,
    /// Its room under `limits.calls_in_flight`.
    permit: Mutex<Option<OwnedSemaphorePermit>>,
    _running: TaskTrackerToken,
}

pub type Outcome = Result<Reply, RpcError>;

/// Who may share a cached result.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheScope {
    Public,
    Private,
}

/// A result with the keys that 2026-07-28 adds to each one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stamped<'a, T> {
    result_type: &'static str,
    #[serde(flatten)]
    result: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_ms: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_scope: Option<CacheScope>,
    #[serde(rename = "_meta")]
    meta: ResultMeta<'a>,
}

#[derive(Serialize)]
struct ResultMeta<'a> {
    #[serde(rename = "io.modelcontextprotocol/serverInfo")]
    server_info: Implementation<'a>,
}

impl Exchange {
    pub fn open(
        server: &Arc<Server>,
        (session, caller): (&Arc<Session>, &Caller),
        Request {
            id,
            method,
            params,
            meta,
        }: Request,
        outbox: &Outbox,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<Self, Rejection> {
        let (method, client) = match meta.and_then(|meta| identify(&method, meta, session)) {
            Ok(identified) => identified,
            Err(error) => {
                return Err(Rejection {
                    id: Some(id),
                    error,
                });
            }
        };
        let (catalog, redactor) = (
            server.catalog(),
            Redactor::new(server.dispatcher.placeholders.clone()),
        );
        redactor.add(&catalog.secrets.everywhere);
        Ok(Self {
            id,
            method,
            params,
            client,
            caller: caller.clone(),
            catalog,
            server: server.clone(),
            session: session.clone(),
            outbox: outbox.clone(),
            redactor,
            permit: Mutex::new(permit),
            _running: server.exchanges.token(),
        })
    }

    /// A method that changes the session is answered here and now, since the next request may
    /// depend on it and may already be waiting.
    pub fn answer(self) -> Answer {
        // A tool call is counted where its refusal is audited.
        if self.method != Method::CallTool
            && let Err(error) = self.check_caller()
        {
            return ready(Some(self.finish(Err(error)))).boxed();
        }
        let outcome = match self.method {
            Method::Initialize => lifecycle::initialize(&self),
            Method::SetLogLevel => reports::set_log_level(&self),
            Method::Subscribe | Method::Unsubscribe => subscriptions::change(&self),
            Method::Listen => match subscriptions::listen(&self) {
                Ok(listening) => {
                    return self
                        .session
                        .cancellable(self.id.clone(), listening)
                        .map(Option::flatten)
                        .boxed();
                }
                Err(error) => Err(error),
            },
            _ => {
                // Boxed at once, since it is large and would be copied into each wrapper.
                let (session, id) = (self.session.clone(), self.id.clone());
                return session
                    .cancellable(id, Box::pin(async move { self.finish(self.run().await) }))
                    .boxed();
            }
        };
        ready(Some(self.finish(outcome))).boxed()
    }

    async fn run(&self) -> Outcome {
        match self.method {
            Method::Discover => lifecycle::discover(self),
            Method::Ping => self.acknowledge(),
            Method::ListTools => tools::list(self),
            Method::CallTool => tools::call(self).await,
            Method::ListPrompts => prompts::list(self),
            Method::ListTemplates => resources::list_templates(self),
            // Boxed, so that they do not add their size to every tool call's future.
            Method::GetPrompt => Box::pin(prompts::get(self)).await,
            Method::ListResources => Box::pin(resources::list(self)).await,
            Method::ReadResource => Box::pin(resources::read(self)).await,
            Method::Complete => Box::pin(completion::complete(self)).await,
            Method::Initialize
            | Method::SetLogLevel
            | Method::Subscribe
            | Method::Unsubscribe
            | Method::Listen => {
                unreachable!("`answer` takes these itself")
            }
        }
    }

    fn finish(&self, outcome: Outcome) -> Reply {
        outcome.unwrap_or_else(|mut error| {
            error.message = self.redactor.text(&error.message).into_owned();
            error
                .data
                .iter_mut()
                .for_each(|data| self.redactor.value(data));
            Reply::error(Some(&self.id), &error, self.client.revision)
        })
    }

    /// Whether its caller may make a request now. It counts towards their rate limit.
    pub fn check_caller(&self) -> Result<(), RpcError> {
        if self.catalog.config.auth.is_local_suspended
            && matches!(self.caller, Caller::Local(_))
            && self.method.may_reach_a_source()
        {
            return Err(RpcError::internal(
                "The request did not run, because `[auth.local]` in zmcp.toml has a mistake. The server's log names it.",
            ));
        }
        self.server
            .dispatcher
            .rates
            .take(&self.caller, self.catalog.config.limits.requests_per_minute)
    }

    pub fn may_use(&self, plugin: &Plugin) -> bool {
        self.caller.has_all(&plugin.config().scopes)
    }

    /// Runs blocking work with a large result, no faster than the client takes the results.
    pub async fn produce<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, RpcError> {
        let _turn = self.session.producers.acquire().await;
        self.outbox.room().await;
        tokio::task::spawn_blocking(work)
            .await
            .map_err(|error| RpcError::internal(error.to_string()))
    }

    /// Counts as a stream and not as a call while `waiting` runs. Otherwise the calls that wait for
    /// a client could fill the limit, and keep that client's answers from being read.
    pub async fn wait_for_client<T>(
        &self,
        waiting: impl Future<Output = Result<T, RpcError>>,
    ) -> Result<T, RpcError> {
        let _stream = self.server.open_stream()?;
        self.permit.lock().take();
        let answers = waiting.await?;
        let permit = self.server.calls.clone().acquire_owned().await;
        *self.permit.lock() = permit.ok();
        Ok(answers)
    }

    pub fn acknowledge(&self) -> Outcome {
        self.complete(&Map::new())
    }

    pub fn complete(&self, result: &impl Serialize) -> Outcome {
        self.reply("complete", result, None)
    }

    pub fn cacheable(&self, result: &impl Serialize, scope: CacheScope) -> Outcome {
        let scope = if self.caller.identity().is_some() {
            CacheScope::Private
        } else {
            scope
        };
        self.reply("complete", result, Some(scope))
    }

    pub fn input_required(&self, result: &impl Serialize) -> Outcome {
        self.reply("input_required", result, None)
    }

    /// Fails only where the reply is past `limits.message_size`.
    fn reply(
        &self,
        result_type: &'static str,
        result: &impl Serialize,
        cache_scope: Option<CacheScope>,
    ) -> Outcome {
        let reply = if self.client.revision.has_handshake() {
            self.redacted(result)
        } else {
            let meta = ResultMeta {
                server_info: Implementation::of(&self.catalog.config),
            };
            // A dropped-in file may change any result at any moment.
            let ttl_ms = cache_scope.map(|_| 0);
            self.redacted(&Stamped {
                result_type,
                result,
                ttl_ms,
                cache_scope,
                meta,
            })
        };
        let limit = self.server.limits.message_size;
        if reply.json.len() > limit.bytes() {
            Err(RpcError::too_large(limit))
        } else {
            Ok(reply)
        }
    }

    fn redacted(&self, result: &impl Serialize) -> Reply {
        match self.redactor.json(result) {
            Some(redacted) => Reply::result(&self.id, &redacted),
            None => Reply::result(&self.id, result),
        }
    }
}
