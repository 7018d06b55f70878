//! The backend for one build of a library under one config. It starts the plugin's worker on demand,
//! and replaces it when it fails.

use std::{
    any::Any,
    sync::{Arc, Weak},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep},
};
use zmcp_common::{limits::Pool, os, secrets::rule, text::Printable};
use zmcp_config::{Config, PluginConfig};
use zmcp_pipeline::{Backend, Deadline, Observer, Offer, Profile, Request, Response, metrics};
use zmcp_plugin_api::wire::Spec;
use zmcp_protocol::{CallError, ErrorKind};
use zmcp_sandbox::Gap;

use super::{
    LibraryBuild,
    frame::Kind,
    settings,
    worker::{Launch, Running, Worker},
};
use crate::{
    plugin_api::{self, Reply},
    plugins::Plugin,
    process::{
        Announcement, Workers,
        backoff::Backoff,
        denials,
        grants::{Grantee, Grants},
    },
};

/// A plugin that keeps announcing changes has its spec read no more often than this.
const DESCRIBE_INTERVAL: Duration = Duration::from_millis(50);

/// Each call of untrusted code has a worker of its own, which may take the plugin's whole memory limit.
const UNTRUSTED_AT_ONCE: usize = 4;

/// The programs of untrusted code are killed this long before the call's deadline, so that what they
/// have printed can still be returned.
const REPORT_TIME: Duration = Duration::from_millis(500);

pub struct Library {
    profile: Profile,
    config: PluginConfig,
    variables: Vec<String>,
    build: Arc<LibraryBuild>,
    launch: Arc<Launch>,
    described: Arc<ArcSwap<Described>>,
    workers: Workers,
    worker: Mutex<Option<Arc<Worker>>>,
    /// Held while a worker is started, so that calls that arrive together share one.
    starting: tokio::sync::Mutex<()>,
    /// Missing folders are created only once. One that vanishes later may be about to be moved back.
    folders_created: OnceCell<()>,
    /// `None` until the first crash.
    backoff: Mutex<Option<Backoff>>,
}

/// The latest spec, which a running plugin can change, and the offer that is made from it.
struct Described {
    spec: Arc<Spec>,
    offer: Arc<Offer>,
}

impl Backend for Library {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.described.load().offer.clone()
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
                Arc::ptr_eq(&self.build, &other.build)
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

    fn retire(&self) {
        self.worker
            .lock()
            .as_deref()
            .inspect(|worker| worker.retire());
    }

    fn probe_sandbox<'a>(
        &'a self,
        config: &'a Config,
    ) -> Option<BoxFuture<'a, Result<(), String>>> {
        (self.config.sandbox).then(|| self.build.probe_sandbox(config, &self.workers).boxed())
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
        let settings = settings::resolve(name, build.spec.settings.as_ref(), config)?;
        let grants = Grants::with_settings(
            &Grantee::plugin(name, config),
            &build.spec.needs,
            &settings.paths,
            &settings.declared_variables,
            config,
        );
        let granted = (grants.env.iter())
            .map(|(variable, value)| (variable.clone(), value.to_string_lossy().into_owned()));
        let variables: Vec<(String, String)> = granted.chain(settings.variables).collect();
        let secrets = (config.secrets.given_to(name).cloned())
            .chain(rule::in_members(&settings.values))
            .chain(
                (variables.iter())
                    .flat_map(|(variable, value)| config.environment.secrets_in(variable, value)),
            )
            .collect();
        let launch = Launch::new(name, config, grants, settings.values, secrets);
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
            variables: variables
                .into_iter()
                .map(|(variable, _)| variable)
                .collect(),
            described: Arc::new(ArcSwap::new(Described::new(
                build.spec.clone(),
                &launch.grants,
            ))),
            launch: Arc::new(launch),
            workers: workers.clone(),
            worker: Mutex::default(),
            starting: tokio::sync::Mutex::default(),
            folders_created: OnceCell::new(),
            backoff: Mutex::default(),
            build,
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
        let worker = self.start_worker(&Arc::new(launch)).await?;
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
        let worker = self.start_worker(&self.launch).await?;
        *self.worker.lock() = Some(worker.clone());
        tokio::spawn(follow_spec(
            Arc::downgrade(&worker),
            self.described.clone(),
            self.launch.clone(),
            self.workers.clone(),
        ));
        worker
            .send_first(Kind::Call, json.as_bytes(), observer)
            .await
    }

    async fn start_worker(&self, launch: &Arc<Launch>) -> Result<Arc<Worker>, CallError> {
        let own = launch.clone();
        let create = || os::blocking(move || own.grants.create_missing_folders());
        self.folders_created.get_or_init(create).await;
        self.build.start_worker(&self.workers, launch).await
    }

    async fn explain_grants(&self) -> String {
        let (launch, gaps) = (self.launch.clone(), self.workers.gaps());
        let explanation = os::blocking(move || launch.grants.explain_grants(&gaps)).await;
        self.launch.secrets.hide(&explanation).into_owned()
    }
}

impl Described {
    /// Blocks, since the hints depend on which of the granted paths are allowed.
    fn new(spec: Arc<Spec>, grants: &Grants) -> Arc<Self> {
        Arc::new(Self {
            offer: plugin_api::offer(&spec, |tool| grants.declare_in(tool)),
            spec,
        })
    }
}

fn parse(json: &[u8]) -> Result<Reply, CallError> {
    serde_json::from_slice(json).map_err(|_| plugin_api::malformed())
}

/// Reads the spec when a worker starts, since the last worker may have changed it, and again each
/// time that the plugin announces a change.
async fn follow_spec(
    worker: Weak<Worker>,
    described: Arc<ArcSwap<Described>>,
    launch: Arc<Launch>,
    workers: Workers,
) {
    while let Some(worker) = worker.upgrade() {
        if let Ok(spec) = worker.describe().await
            && spec != *described.load().spec
        {
            let launch = launch.clone();
            described
                .store(os::blocking(move || Described::new(Arc::new(spec), &launch.grants)).await);
            let _ = workers.announcements.send(Announcement::OfferChanged).await;
        }
        let lists_changed = worker.lists_changed();
        drop(worker);
        if !tokio::join!(lists_changed, sleep(DESCRIBE_INTERVAL)).0 {
            return;
        }
    }
}
