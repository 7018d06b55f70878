//! Keeps one plugin's worker alive: starts it on demand and replaces it when it fails.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::sleep};
use zmcp_plugin_api::wire::{Request, Spec};

use super::{
    Announcement, CallFailure, Observer, Workers,
    backoff::Backoff,
    build::Build,
    grants::Grants,
    settings,
    worker::{Launch, Running, Worker},
};
use crate::{
    config::{Config, PluginConfig},
    protocol::{PluginReply, frame::Kind},
    secrets::{Secrets, rule},
    text::Printable,
};

/// A plugin that keeps announcing has its spec read no more often than this.
const DESCRIBE_INTERVAL: Duration = Duration::from_millis(50);

/// Each may take the plugin's whole memory limit.
const UNTRUSTED_AT_ONCE: usize = 4;

/// How the system's and Rust's errors word what a sandbox or a clean environment causes.
const DENIALS: [&str; 6] = [
    "Permission denied",
    "PermissionDenied",
    "not permitted",
    "failed to lookup address",
    "environment variable not found",
    "NotPresent",
];

pub struct Supervisor {
    pub name: String,
    /// The user's file.
    pub path: PathBuf,
    pub config: PluginConfig,
    /// The server's environment variables that it gets, directly or as settings.
    pub variables: Vec<String>,
    build: Arc<Build>,
    launch: Launch,
    spec: Arc<Mutex<Arc<Spec>>>,
    workers: Workers,
    worker: Mutex<Option<Arc<Worker>>>,
    backoff: Mutex<Backoff>,
    untrusted_turns: Semaphore,
}

impl Supervisor {
    /// Starts no worker. The error is the reason, with its fix.
    pub(super) fn new(
        build: Arc<Build>,
        config: &Config,
        workers: &Workers,
    ) -> Result<Self, String> {
        let name = build.source.name.clone();
        let settings = settings::resolve(&name, build.spec.settings.as_ref(), config)?;
        let grants = Grants::new(&name, &build.spec.needs, &settings.paths, config);
        let granted = (grants.env.iter())
            .map(|(variable, value)| (variable.clone(), value.to_string_lossy().into_owned()));
        let variables: Vec<(String, String)> = granted.chain(settings.variables).collect();
        let secrets = (config.secrets.given_to(&name).cloned())
            .chain(rule::in_members(&settings.values))
            .chain((variables.iter()).flat_map(|(variable, value)| rule::in_value(variable, value)))
            .collect();
        Ok(Self {
            path: build.source.path.clone(),
            config: config.plugin(&name).clone(),
            launch: Launch::new(&name, config, grants, settings.values, secrets),
            variables: variables
                .into_iter()
                .map(|(variable, _)| variable)
                .collect(),
            spec: Arc::new(Mutex::new(build.spec.clone())),
            workers: workers.clone(),
            worker: Mutex::default(),
            backoff: Mutex::default(),
            untrusted_turns: Semaphore::new(UNTRUSTED_AT_ONCE),
            name,
            build,
        })
    }

    /// The same build under a new config.
    pub(super) fn reconfigured(&self, config: &Config) -> Result<Self, String> {
        Self::new(self.build.clone(), config, &self.workers)
    }

    /// Whether `other` could take its place and nobody would notice.
    pub(super) fn runs_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.build, &other.build)
            && self.launch == other.launch
            && self.config == other.config
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        self.launch.grants.remarks(&self.name)
    }

    /// Its worker ends once the calls in flight have finished.
    pub(super) fn retire(&self) {
        self.worker
            .lock()
            .as_deref()
            .inspect(|worker| worker.retire());
    }

    /// What it provides now.
    pub fn spec(&self) -> Arc<Spec> {
        self.spec.lock().clone()
    }

    pub(super) fn grants(&self) -> &Grants {
        &self.launch.grants
    }

    pub async fn probe_sandbox(&self, config: &Config) -> Result<(), String> {
        self.build.probe_sandbox(config, &self.workers).await
    }

    pub fn secrets(&self) -> &Secrets {
        &self.launch.secrets
    }

    pub fn is_flooding(&self) -> bool {
        self.worker
            .lock()
            .as_ref()
            .is_some_and(|worker| worker.is_flooding())
    }

    /// Never retries, since the call may have started. Dropping the future asks the plugin to stop.
    pub async fn call(
        &self,
        request: &Request<'_>,
        observer: Option<Observer>,
    ) -> Result<PluginReply, CallFailure> {
        if self.launch.grants.runs_untrusted_code {
            return Box::pin(self.call_in_own_worker(request, observer)).await;
        }
        let delay = self.backoff.lock().check(request)?;
        if let Some(delay) = delay {
            sleep(delay).await;
        }
        let running = self.send(
            &serde_json::to_vec(request).expect("a request is plain JSON"),
            observer,
        )?;
        let worker = running.worker.clone();
        let mut reply = running
            .answer()
            .await
            .and_then(|json| serde_json::from_slice(&json).map_err(|_| CallFailure::Malformed));
        match &reply {
            Ok(_) | Err(CallFailure::TooLarge) => self.backoff.lock().note_answer(request),
            Err(failure) => self.backoff.lock().note_crash(request, worker.pid, failure),
        }
        // A panic may have left a lock poisoned or the state half changed.
        if matches!(reply, Ok(PluginReply::Panicked(_)) | Err(_)) {
            worker.retire();
        }
        if let Ok(PluginReply::Failed(message) | PluginReply::Panicked(message)) = &mut reply
            && self.launch.grants.is_sandboxed()
            && DENIALS.iter().any(|denial| message.contains(denial))
        {
            *message += &format!("\nThe sandbox may be the cause: {}", self.describe_grants());
        }
        reply
    }

    async fn call_in_own_worker(
        &self,
        request: &Request<'_>,
        observer: Option<Observer>,
    ) -> Result<PluginReply, CallFailure> {
        let _turn = self.untrusted_turns.acquire().await;
        let worker = self.spawn()?;
        let request = serde_json::to_vec(request).expect("a request is plain JSON");
        let answer = worker
            .send(Kind::Call, &request, observer)
            .ok_or(CallFailure::Stopped)?
            .answer()
            .await;
        worker.end().await;
        serde_json::from_slice(&answer?).map_err(|_| CallFailure::Malformed)
    }

    fn spawn(&self) -> Result<Arc<Worker>, CallFailure> {
        let worker = self
            .build
            .library(&self.workers)
            .and_then(|library| Worker::spawn(&self.workers, &library, &self.launch));
        worker.map_err(|error| CallFailure::NotStarted(error.to_string()))
    }

    fn send(&self, request: &[u8], observer: Option<Observer>) -> Result<Running, CallFailure> {
        let mut current = self.worker.lock();
        current
            .iter()
            .filter(|worker| worker.is_outdated())
            .for_each(|worker| worker.retire());
        if let Some(running) = current
            .as_ref()
            .and_then(|worker| worker.send(Kind::Call, request, observer.clone()))
        {
            return Ok(running);
        }
        crate::metrics::count_worker_start(&self.name, current.is_some());
        if current.is_none() {
            tracing::info!("{}", Printable(&self.describe_grants()));
        }
        let worker = current.insert(self.spawn()?);
        tokio::spawn(follow_spec(
            Arc::downgrade(worker),
            self.spec.clone(),
            self.workers.clone(),
        ));
        worker
            .send(Kind::Call, request, observer)
            .ok_or_else(|| CallFailure::NotStarted("it ended at once".to_owned()))
    }

    fn describe_grants(&self) -> String {
        let (name, grants) = (&self.name, self.grants().describe(&self.workers.gaps()));
        format!(
            "the plugin `{name}` is granted {grants}. To grant more, set these under [plugins.{name}] in zmcp.toml."
        )
    }
}

/// Reads the spec as a worker starts, since its predecessor may have changed it, and after each
/// announcement.
async fn follow_spec(worker: Weak<Worker>, spec: Arc<Mutex<Arc<Spec>>>, workers: Workers) {
    while let Some(worker) = worker.upgrade() {
        let described = worker
            .describe()
            .await
            .ok()
            .filter(|described| *described != **spec.lock());
        if let Some(described) = described {
            *spec.lock() = Arc::new(described);
            let _ = workers.announcements.send(Announcement::SpecChanged).await;
        }
        let lists_changed = worker.lists_changed();
        drop(worker);
        if !tokio::join!(lists_changed, sleep(DESCRIBE_INTERVAL)).0 {
            return;
        }
    }
}
