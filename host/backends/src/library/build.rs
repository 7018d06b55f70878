//! One version of a plugin's library, with the spec that it gave.

use std::{path::Path, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use zmcp_common::os::{Fingerprint, blocking};
use zmcp_config::Config;
use zmcp_pipeline::Offer;
use zmcp_plugin_api::wire::Spec;
use zmcp_protocol::CallError;

use super::{
    cache,
    plugin::Library,
    private_copy::PrivateCopy,
    worker::{Launch, Worker, not_started},
};
use crate::{
    plugin_api,
    plugins::{Build, Candidate, Kind, Plugin},
    process::Workers,
};

pub struct LibraryBuild {
    pub source: Candidate,
    pub spec: Arc<Spec>,
    copy: Mutex<Arc<PrivateCopy>>,
}

/// Starts the workers of one build under one config.
pub struct Starter {
    pub build: Arc<LibraryBuild>,
    pub workers: Workers,
    /// Missing folders are created only once. One that vanishes later may be about to be moved back.
    folders_created: OnceCell<()>,
}

impl Starter {
    pub fn new(build: Arc<LibraryBuild>, workers: &Workers) -> Arc<Self> {
        Arc::new(Self {
            build,
            workers: workers.clone(),
            folders_created: OnceCell::new(),
        })
    }

    pub async fn start(&self, launch: &Arc<Launch>) -> Result<Arc<Worker>, CallError> {
        let own = launch.clone();
        let create = || blocking(move || own.grants.create_missing_folders());
        self.folders_created.get_or_init(create).await;
        self.build.start_worker(&self.workers, launch).await
    }
}

impl LibraryBuild {
    /// Takes the build from the cache, or else reads its spec in a worker that is granted nothing.
    /// The error gives the reason and its fix.
    pub async fn load(
        source: Candidate,
        config: &Config,
        workers: &Workers,
    ) -> Result<Self, String> {
        let cloned = || (workers.cache.clone(), source.clone());
        let (cache, candidate) = cloned();
        if let Some((copy, spec)) = blocking(move || cache::get(&cache, &candidate)).await {
            return Ok(Self {
                source,
                spec: Arc::new(spec),
                copy: Mutex::new(Arc::new(copy)),
            });
        }
        let (cache, candidate) = cloned();
        let (copy, staged) =
            blocking(move || PrivateCopy::copy(&candidate.path, candidate.fingerprint, &cache))
                .await?;
        let copy = Arc::new(copy);
        let spec = Arc::new(describe(&source.name, &copy, config, workers).await?);
        let ((cache, candidate), stored) = (cloned(), spec.clone());
        if let Err(error) = blocking(move || cache::put(&cache, &candidate, staged, &stored)).await
        {
            tracing::debug!("cannot cache a plugin: {error}");
        }
        Ok(Self {
            source,
            spec,
            copy: Mutex::new(copy),
        })
    }

    /// Makes a worker try what its sandbox should refuse. [`Workers::gaps`] has the result.
    pub async fn probe_sandbox(
        self: &Arc<Self>,
        config: &Config,
        workers: &Workers,
    ) -> Result<(), String> {
        let launch = Launch::without_grants(&self.source.name, config);
        let probing = async { self.start_worker(workers, &launch).await?.probe().await };
        probing.await.map_err(|error| format!("a worker {error}"))
    }

    /// Starts a worker. If the cached copy of the library has been modified, makes a new copy
    /// first.
    async fn start_worker(
        self: &Arc<Self>,
        workers: &Workers,
        launch: &Arc<Launch>,
    ) -> Result<Arc<Worker>, CallError> {
        let (build, cache) = (self.clone(), workers.cache.clone());
        let copy = blocking(move || {
            let mut copy = build.copy.lock().clone();
            if !copy.is_intact() {
                copy = Arc::new(
                    PrivateCopy::copy(&build.source.path, build.source.fingerprint, &cache)?.0,
                );
                *build.copy.lock() = copy.clone();
            }
            Ok::<_, String>(copy)
        });
        Worker::start(workers, &copy.await.map_err(not_started)?, launch).await
    }
}

impl Build for LibraryBuild {
    fn offer(&self) -> Arc<Offer> {
        Arc::new(plugin_api::offer(&self.spec, |_| ()))
    }

    fn version(&self) -> Option<&str> {
        self.spec.version.as_deref()
    }

    fn plugin(
        self: Arc<Self>,
        config: &Config,
        workers: &Workers,
    ) -> Result<Arc<dyn Plugin>, String> {
        Ok(Arc::new(Library::new(self, config, workers)?))
    }
}

/// Reads what a library says about itself, in a worker that is granted nothing. The error gives the
/// reason and its fix.
pub async fn spec_of(
    name: &str,
    path: &Path,
    config: &Config,
    workers: &Workers,
) -> Result<Spec, String> {
    let fingerprint = Fingerprint::of(&path.metadata().map_err(|error| error.to_string())?);
    let candidate = Candidate {
        name: name.to_owned(),
        kind: Kind::Library,
        path: path.to_owned(),
        fingerprint,
    };
    if let Some((_, spec)) = cache::get(&workers.cache, &candidate) {
        return Ok(spec);
    }
    let (copy, _staged) = PrivateCopy::copy(path, fingerprint, &workers.cache)?;
    describe(name, &Arc::new(copy), config, workers).await
}

async fn describe(
    name: &str,
    copy: &Arc<PrivateCopy>,
    config: &Config,
    workers: &Workers,
) -> Result<Spec, String> {
    let launch = Launch::without_grants(name, config);
    let worker = Worker::start(workers, copy, &launch).await;
    worker
        .map_err(|error| format!("its worker {error}"))?
        .describe()
        .await
}
