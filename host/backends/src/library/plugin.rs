//! The backend for one build of a library under one config. It starts the plugin's worker on demand,
//! and replaces it when it fails.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use zmcp_common::{limits::Pool, os, text::Printable};
use zmcp_config::{Config, PluginConfig};
use zmcp_pipeline::{Backend, Deadline, Observer, Offer, Profile, Request, Response, metrics};
use zmcp_protocol::{CallError, ErrorKind};
use zmcp_sandbox::Gap;

use super::{
    LibraryBuild,
    build::Starter,
    frame::Kind,
    lists::Lists,
    settings,
    worker::{Launch, Running, Worker},
};
use crate::{
    plugin_api::{self, Reply},
    plugins::{Plugin, StartFailure},
    process::{Workers, backoff::Backoff, denials},
};

/// Each call of untrusted code has a worker of its own, which may take the plugin's whole memory limit.
const UNTRUSTED_AT_ONCE: usize = 4;

/// The programs of untrusted code are killed this long before the call's deadline, so that what they
/// have printed can still be returned.
const REPORT_TIME: Duration = Duration::from_millis(500);

pub struct Library {
    profile: Profile,
    config: PluginConfig,
    variables: Vec<String>,
    starter: Arc<Starter>,
    launch: Arc<Launch>,
    lists: Arc<Lists>,
    worker: Mutex<Option<Arc<Worker>>>,
    /// Held while a worker is started, so that calls that arrive together share one.
    starting: tokio::sync::Mutex<()>,
    is_retired: AtomicBool,
    /// `None` until the first crash.
    backoff: Mutex<Option<Backoff>>,
}

impl Backend for Library {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.lists.offer()
    }

    fn call<'a>(&'a self, mut request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        async move {
            let reply = if self.launch.grants.runs_untrusted_code {
                Box::pin(self.call_in_own_worker(&mut request)).await
            } else {
                self.call_in_shared_worker(&mut request).await
            };
            let name = &self.profile.name;
            let reply = reply.map_err(|error| match error.kind {
                ErrorKind::InvalidResult => CallError::too_large(request.limits.message_size),
                _ => plugin_api::about_plugin(name, error),
            });
            plugin_api::response(name, request.operation, reply?)
        }
        .boxed()
    }

    fn explain_timeout(&self) -> Option<&'static str> {
        let is_flooding = self.worker.lock().as_ref()?.is_flooding();
        is_flooding.then_some("The plugin was flooding its output.")
    }
}

impl Plugin for Library {
    fn runs_as(&self, other: &dyn Plugin) -> bool {
        (other as &dyn Any)
            .downcast_ref::<Self>()
            .is_some_and(|other| {
                Arc::ptr_eq(&self.starter.build, &other.starter.build)
                    && self.launch == other.launch
                    && self.config == other.config
            })
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = self.launch.grants.remarks();
        if self.config.disk != PluginConfig::defaults().disk
            && !self.launch.grants.runs_untrusted_code
        {
            remarks.push("`disk` has no effect, because it limits only untrusted code".to_owned());
        }
        (remarks
            .iter()
            .map(|remark| self.launch.secrets.hide(remark).into_owned()))
        .collect()
    }

    fn describe_access(&self, gaps: &[Gap]) -> String {
        format!(
            "may use {}",
            self.launch.secrets.hide(&self.launch.grants.describe(gaps))
        )
    }

    fn variables(&self) -> &[String] {
        &self.variables
    }

    fn activate(&self) {
        self.is_retired.store(false, SeqCst);
        self.lists.start_reading();
    }

    fn refresh(&self, _is_forced: bool) -> BoxFuture<'_, ()> {
        self.lists.read().map(drop).boxed()
    }

    fn failure(&self) -> Option<StartFailure> {
        self.lists.failure().map(|reason| StartFailure {
            reason,
            needs_sign_in: false,
        })
    }

    fn retire(&self) {
        self.is_retired.store(true, SeqCst);
        self.lists.stop_reading();
        self.worker
            .lock()
            .as_deref()
            .inspect(|worker| worker.retire());
    }

    fn probe_sandbox<'a>(
        &'a self,
        config: &'a Config,
    ) -> Option<BoxFuture<'a, Result<(), String>>> {
        let Starter { build, workers, .. } = &*self.starter;
        (self.config.sandbox).then(|| build.probe_sandbox(config, workers).boxed())
    }
}

impl Library {
    /// Blocks, but starts no worker. The error says what is wrong with the settings.
    pub(super) fn new(
        build: Arc<LibraryBuild>,
        config: &Config,
        workers: &Workers,
    ) -> Result<Self, String> {
        let (name, table) = (&build.source.name, config.plugin(&build.source.name));
        let resolved = settings::resolve(name, &build.spec, config);
        if let Some(mistake) = resolved.mistake {
            return Err(mistake);
        }
        let mut launch = Launch::new(
            name,
            config,
            resolved.grants,
            resolved.values,
            resolved.secrets,
        );
        launch.hooks = build.spec.hooks;
        // Untrusted code has nowhere to flush to, and its reply waits for its worker's end.
        launch.hooks.stop &= !launch.grants.runs_untrusted_code;
        let (launch, starter) = (Arc::new(launch), Starter::new(build.clone(), workers));
        Ok(Self {
            profile: Profile {
                kind: "plugin",
                name: name.clone(),
                file: build.source.path.clone(),
                prefix: table.prefix.clone(),
                scopes: table.scopes.clone(),
                deadline: table
                    .timeout
                    .map_or(Deadline::Default, |own| Deadline::Own(own.0)),
                turns: (launch.grants.runs_untrusted_code).then(|| Pool::new(UNTRUSTED_AT_ONCE)),
                secrets: launch.secrets.clone(),
                ..Profile::default()
            },
            config: table.clone(),
            variables: resolved.variables,
            lists: Lists::new(starter.clone(), launch.clone()),
            starter,
            launch,
            worker: Mutex::default(),
            starting: tokio::sync::Mutex::default(),
            is_retired: AtomicBool::new(false),
            backoff: Mutex::default(),
        })
    }

    async fn call_in_shared_worker(&self, request: &mut Request<'_>) -> Result<Reply, CallError> {
        let operation = request.operation;
        let delay = self
            .backoff
            .lock()
            .as_ref()
            .map(|backoff| backoff.check(operation));
        if let Some(delay) = delay.transpose()?.flatten() {
            Box::pin(sleep(delay)).await;
        }
        let (worker, call_id, reply) = loop {
            let (json, observer) = (plugin_api::encode(request), request.observer.clone());
            let current = self.worker.lock().clone();
            let running = match current
                .and_then(|worker| worker.send(Kind::Call, json.as_bytes(), observer.clone()))
            {
                Some(running) => running,
                None => Box::pin(self.start_and_send(&json, observer)).await?,
            };
            drop(json);
            let (worker, call_id) = (running.worker.clone(), running.call_id);
            match running.reply().await {
                Err(error) if !error.may_have_run && worker.is_outdated() => {}
                reply => break (worker, call_id, reply),
            }
        };
        let mut reply = reply.and_then(|json| parse(&json));
        match &reply {
            Err(error) if error.kind != ErrorKind::InvalidResult => {
                self.backoff
                    .lock()
                    .get_or_insert_default()
                    .note_crash(operation, worker.pid, error);
            }
            _ => self
                .backoff
                .lock()
                .iter_mut()
                .for_each(|backoff| backoff.note_reply(operation)),
        }
        // A panic may have left a lock poisoned or the plugin's state half changed.
        if matches!(reply, Ok(Reply::Panicked(_)) | Err(_)) {
            worker.retire();
        }
        if let Ok(Reply::Failed(message) | Reply::Panicked(message)) = &mut reply {
            Box::pin(self.add_denials(message, &worker, call_id)).await;
        }
        reply
    }

    async fn call_in_own_worker(&self, request: &mut Request<'_>) -> Result<Reply, CallError> {
        let mut launch = Launch::clone(&self.launch);
        launch.deadline =
            (request.deadline).map(|end| end - REPORT_TIME.min((end - Instant::now()) / 4));
        let worker = self.starter.start(&Arc::new(launch)).await?;
        let (json, observer) = (plugin_api::encode(request), request.observer.take());
        let running = worker
            .send_first(Kind::Call, json.as_bytes(), observer)
            .await?;
        let (call_id, reply) = (running.call_id, running.reply().await);
        worker.end().await;
        let mut reply = parse(&reply?)?;
        if let Some(limit) = worker.exceeded_limit() {
            let (name, output) = (&self.profile.name, plugin_api::text_of(&reply));
            reply = Reply::Failed(format!(
                "The plugin `{name}` {limit}, so its programs were killed.\n{output}"
            ));
        }
        if let Reply::Failed(message) = &mut reply {
            self.add_denials(message, &worker, call_id).await;
        }
        Ok(reply)
    }

    /// Adds to a failure's message what the sandbox refused, or may have refused.
    async fn add_denials(&self, message: &mut String, worker: &Worker, call_id: u64) {
        if let Some(note) = worker.note_on_denials(call_id) {
            *message += &format!("\n{note}");
        } else if self.launch.grants.is_sandboxed() && denials::may_be_denial(message) {
            *message += &format!(
                "\n{}",
                denials::note_on_grants(&self.explain_grants().await)
            );
        }
    }

    /// Sends a call to the current worker if that is still good, and otherwise to a new one.
    async fn start_and_send(
        &self,
        json: &str,
        observer: Option<Observer>,
    ) -> Result<Running, CallError> {
        let _starting = self.starting.lock().await;
        let current = self.worker.lock().clone();
        if let Some(worker) = &current {
            if let Some(running) = worker.send(Kind::Call, json.as_bytes(), observer.clone()) {
                return Ok(running);
            } else if worker.is_outdated() {
                let name = Printable(&self.profile.name);
                tracing::info!(
                    "the plugin `{name}` is restarted, because a granted path has changed"
                );
            }
        } else {
            tracing::info!("{}", Printable(&self.explain_grants().await));
        }
        metrics::count_worker_start(&self.profile.name, current.is_some());
        let worker = self.starter.start(&self.launch).await?;
        *self.worker.lock() = Some(worker.clone());
        tokio::spawn(self.lists.clone().follow(Arc::downgrade(&worker)));
        let running = worker
            .send_first(Kind::Call, json.as_bytes(), observer)
            .await;
        // The plugin may have been replaced while this call waited, and its successor waits for this worker.
        if self.is_retired.load(SeqCst) {
            worker.retire();
        }
        running
    }

    async fn explain_grants(&self) -> String {
        let (launch, gaps) = (self.launch.clone(), self.starter.workers.gaps());
        let explanation = os::blocking(move || launch.grants.explain_grants(&gaps)).await;
        self.launch.secrets.hide(&explanation).into_owned()
    }
}

fn parse(json: &[u8]) -> Result<Reply, CallError> {
    serde_json::from_slice(json).map_err(|error| {
        let reason = match json.is_empty() {
            true => "it is empty or NULL".to_owned(),
            false => zmcp_common::text::excerpt(&error.to_string(), 300).into_owned(),
        };
        plugin_api::malformed().reworded(|phrase| {
            format!("{phrase}, which must be JSON with one key, such as `text`: {reason}")
        })
    })
}
