//! A client for a person at a terminal: it passes on the server's questions, and signs in when asked to.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value, json, value::RawValue};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use zmcp_plugin_api::wire::{self, InputMethod};
use zmcp_protocol::{InputRequired, tasks};

use crate::{
    Client, Event, Handler, ListKind, Options, Outgoing, Question, RequestError, RpcError,
    ServerInfo, Target, oauth::SignIn, terminal,
};

/// Stops a server that keeps asking questions.
const MAX_ROUNDS: usize = 32;

pub struct InteractiveClient {
    client: Arc<Client>,
    queue: Arc<Queue>,
    events: Mutex<mpsc::Receiver<Event>>,
    sign_in: Option<SignIn>,
}

struct Queue {
    events: mpsc::Sender<Event>,
    can_ask_the_user: bool,
    /// Records a list change separately, since its event may be dropped, or consumed by a receiver
    /// that ignores it.
    has_change: AtomicBool,
}

impl Handler for Queue {
    fn on_event(&self, _: Option<u64>, event: Event) {
        match event {
            Event::Question(question) if question.request.method != InputMethod::Elicit => {
                let reason = "this client answers only elicitations";
                question.reply(Err(RpcError::new(RpcError::METHOD_NOT_FOUND, reason)));
            }
            Event::Question(question) if !self.can_ask_the_user => {
                question.reply(Ok(json!({ "action": "cancel" })));
            }
            Event::Report(wire::Event::Log { .. } | wire::Event::ResourceUpdated { .. }) => {}
            event => {
                if let Event::Report(wire::Event::ListsChanged) = event {
                    self.has_change.store(true, SeqCst);
                }
                let _ = self.events.try_send(event);
            }
        }
    }
}

impl InteractiveClient {
    /// With `sign_in`, a server that asks for OAuth gets it.
    pub async fn connect(
        target: &Target,
        mut options: Options,
        can_ask_the_user: bool,
        sign_in: Option<SignIn>,
    ) -> Result<Self> {
        if can_ask_the_user {
            options.capabilities = json!({ "elicitation": { "form": {}, "url": {} } });
        }
        options.capabilities["extensions"] = json!({ tasks::EXTENSION: {} });
        let (events, receiver) = mpsc::channel(256);
        let queue = Arc::new(Queue {
            events,
            can_ask_the_user,
            has_change: AtomicBool::new(false),
        });
        let connect = || Client::connect(target, options.clone(), queue.clone());
        Ok(Self {
            client: Arc::new(signing_in(sign_in.as_ref(), connect).await?),
            events: receiver.into(),
            queue,
            sign_in,
        })
    }

    pub fn server(&self) -> &ServerInfo {
        self.client.server()
    }

    pub async fn tools(&self) -> Result<Vec<Value>> {
        self.list(ListKind::Tools).await
    }

    pub async fn prompts(&self) -> Result<Vec<Value>> {
        self.list(ListKind::Prompts).await
    }

    pub async fn resources(&self) -> Result<Vec<Value>> {
        self.list(ListKind::Resources).await
    }

    pub async fn skills(&self) -> Result<Vec<Value>> {
        self.list(ListKind::Skills).await
    }

    pub async fn templates(&self) -> Result<Vec<Value>> {
        self.list(ListKind::Templates).await
    }

    /// Dropping the future cancels the call. The same holds for the three methods below.
    pub async fn call_exactly(
        &self,
        name: &str,
        arguments: &Map<String, Value>,
    ) -> Result<Box<RawValue>> {
        let request = || self.client.outgoing("tools/call").with("name", name);
        let result = self
            .run_rounds(|| request().with("arguments", arguments))
            .await?;
        let Some(task) = self.client.task_in(&result) else {
            return Ok(result);
        };
        match task.follow(None).await {
            Ok(result) => Ok(result),
            Err(error) => Err(self.client.explain(error).await),
        }
    }

    /// Like [`Self::call_exactly`], but a number of very many digits is rounded.
    pub async fn call(&self, name: &str, arguments: &Map<String, Value>) -> Result<Value> {
        parse(&self.call_exactly(name, arguments).await?)
    }

    pub async fn prompt(&self, name: &str, arguments: &Map<String, Value>) -> Result<Value> {
        let request = || self.client.outgoing("prompts/get").with("name", name);
        parse(
            &self
                .run_rounds(|| request().with("arguments", arguments))
                .await?,
        )
    }

    pub async fn read(&self, uri: &str) -> Result<Value> {
        let request = || self.client.outgoing("resources/read").with("uri", uri);
        parse(&self.run_rounds(request).await?)
    }

    /// Signs in, unless the server has just had the user do that.
    pub async fn sign_in_again(&self) -> Result<()> {
        match &self.sign_in {
            Some(sign_in) => sign_in.sign_in_once().await,
            None => bail!("this server has no sign-in"),
        }
    }

    /// Cancel-safe.
    pub async fn next_event(&self) -> Option<Event> {
        self.events.lock().await.recv().await
    }

    /// Returns once the server has been asked to report changes to its lists.
    pub async fn follow_lists(&self) {
        let (client, (applied, mut done)) = (self.client.clone(), watch::channel(None));
        self.client.peer.spawn(async move {
            let no_resources = watch::Sender::default();
            match client.follow(no_resources.subscribe(), &applied).await {}
        });
        let _ = done.wait_for(Option::is_some).await;
    }

    /// Whether a list has changed since the last call of this method.
    pub fn take_change(&self) -> bool {
        self.queue.has_change.swap(false, SeqCst)
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub fn last_stderr(&self) -> Vec<String> {
        self.client.last_stderr()
    }

    pub async fn close(self) {
        self.client.close().await;
    }

    async fn list(&self, kind: ListKind) -> Result<Vec<Value>> {
        let list = self.send(|| self.client.list(kind)).await?;
        for problem in &list.problems {
            terminal::print_to_stderr(&format!("warning: {problem}"));
        }
        Ok(list.entries)
    }

    /// Repeats a request with the user's answers, for as long as the result holds questions.
    async fn run_rounds(&self, request: impl Fn() -> Outgoing) -> Result<Box<RawValue>> {
        let mut carried = Map::new();
        for _ in 0..MAX_ROUNDS {
            let round = || {
                let mut request =
                    (carried.iter()).fold(request(), |all, (key, value)| all.with(key, value));
                request.wants_progress = true;
                self.client.request(request)
            };
            let result = self.send(round).await?;
            let Some(InputRequired { requests, state }) = InputRequired::read(&result)? else {
                return Ok(result);
            };
            let mut answers = Map::new();
            for (key, request) in requests {
                let (answer, answered) = oneshot::channel();
                (self.queue).on_event(None, Event::Question(Question { request, answer }));
                let answer = answered.await?;
                answers.insert(key, answer.map_err(|error| anyhow!(error.message))?);
            }
            carried = Map::from_iter([("inputResponses".to_owned(), answers.into())]);
            carried.extend(state.map(|state| ("requestState".to_owned(), state.into())));
        }
        bail!("the server asked for input {MAX_ROUNDS} times without finishing")
    }

    async fn send<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T> {
        let explained = || async {
            match request().await {
                Ok(result) => Ok(result),
                Err(error) => Err(self.client.explain(error).await),
            }
        };
        signing_in(self.sign_in.as_ref(), explained).await
    }
}

/// Makes an attempt, and makes it again after each sign-in that it asks for.
async fn signing_in<T, F: Future<Output = Result<T>>>(
    sign_in: Option<&SignIn>,
    attempt: impl Fn() -> F,
) -> Result<T> {
    loop {
        let error = match attempt().await {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        match (error.downcast_ref(), sign_in) {
            (Some(RequestError::SignInNeeded(challenge)), Some(sign_in)) => {
                let signed_in = sign_in.answer(challenge).await;
                signed_in.map_err(|reason| anyhow!("{error:#}; signing in failed: {reason:#}"))?;
            }
            (Some(RequestError::SignInNeeded(_)), None) => bail!(
                "{error:#}; to sign in, run this in a terminal or set BROWSER, or else give a token with --header"
            ),
            _ => return Err(error),
        }
    }
}

fn parse(result: &RawValue) -> Result<Value> {
    Ok(serde_json::from_str(result.get())?)
}
