//! One version of a plugin's library, with the spec that it gave.

use std::{path::Path, sync::Arc};

use parking_lot::Mutex;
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
    plugins::{Build, Candidate, Plugin},
    process::Workers,
};

pub struct LibraryBuild {
    pub source: Candidate,
    pub spec: Arc<Spec>,
    copy: Mutex<Arc<PrivateCopy>>,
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
    pub async fn start_worker(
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
        plugin_api::offer(&self.spec, |_| ())
    }

    fn plugin(
        self: Arc<Self>,
        config: &Config,
        workers: &Workers,
    ) -> Result<Arc<dyn Plugin>, String> {
        Ok(Arc::new(Library::new(self, config, workers)?))
    }
}

/// Checks that a library loads and gives its spec. The error gives the reason and its fix.
pub async fn verify(
    name: &str,
    path: &Path,
    config: &Config,
    workers: &Workers,
) -> Result<(), String> {
    let fingerprint = Fingerprint::of(&path.metadata().map_err(|error| error.to_string())?);
    let (copy, _staged) = PrivateCopy::copy(path, fingerprint, &workers.cache)?;
    describe(name, &Arc::new(copy), config, workers)
        .await
        .map(drop)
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
