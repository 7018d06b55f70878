//! One version of a plugin's library, with the spec that it gave.

use std::{io, path::Path, sync::Arc};

use parking_lot::Mutex;
use zmcp_plugin_api::wire::Spec;

use super::{
    CallFailure, Workers, cache,
    find::Candidate,
    grants::Grants,
    library::Library,
    worker::{Launch, Worker},
};
use crate::{config::Config, sys::Fingerprint};

pub struct Build {
    pub source: Candidate,
    pub spec: Arc<Spec>,
    library: Mutex<Arc<Library>>,
}

impl Build {
    /// Takes it from the cache, or else reads the spec in a worker that is granted nothing. The
    /// error is the reason, with its fix.
    pub async fn load(
        source: Candidate,
        config: &Config,
        workers: &Workers,
    ) -> Result<Self, String> {
        let at = Arc::new((workers.cache.clone(), source.clone()));
        let (library, spec) =
            match blocking(&at, |(cache, source)| cache::get(cache, source)).await? {
                Some((library, spec)) => (Arc::new(library), Arc::new(spec)),
                None => {
                    let (library, staged) = blocking(&at, |(cache, source)| {
                        Library::copy(&source.path, source.fingerprint, cache)
                    })
                    .await??;
                    let library = Arc::new(library);
                    let spec = Arc::new(describe(&source.name, &library, config, workers).await?);
                    let (stored, kept) = (library.clone(), spec.clone());
                    if let Err(error) = blocking(&at, move |(cache, source)| {
                        cache::put(cache, source, &stored, staged, &kept)
                    })
                    .await?
                    {
                        tracing::debug!("cannot cache a plugin: {error}");
                    }
                    (library, spec)
                }
            };
        Ok(Self {
            source,
            spec,
            library: Mutex::new(library),
        })
    }

    /// Has a worker try what its sandbox should refuse. [`Workers::gaps`] has the result.
    pub async fn probe_sandbox(&self, config: &Config, workers: &Workers) -> Result<(), String> {
        let library = self.library(workers).map_err(|error| error.to_string())?;
        let worker = start_without_grants(&self.source.name, &library, config, workers)?;
        worker
            .probe()
            .await
            .map_err(|failure| format!("a worker {failure}"))
    }

    /// Makes a new copy where something has written to the one in the cache.
    pub fn library(&self, workers: &Workers) -> io::Result<Arc<Library>> {
        let mut library = self.library.lock();
        if !library.is_intact() {
            let copied = Library::copy(&self.source.path, self.source.fingerprint, &workers.cache);
            *library = Arc::new(copied.map_err(io::Error::other)?.0);
        }
        Ok(library.clone())
    }
}

/// Whether a library loads and gives its spec. The error is the reason, with its fix.
pub async fn verify(name: &str, path: &Path, config: &Config) -> Result<(), String> {
    let (workers, _announcements) = Workers::new(config.places.cache.clone());
    let fingerprint = Fingerprint::of(&path.metadata().map_err(|error| error.to_string())?);
    let (library, _staged) = Library::copy(path, fingerprint, &workers.cache)?;
    let described = describe(name, &Arc::new(library), config, &workers).await;
    workers.stop().await;
    described.map(drop)
}

fn start_without_grants(
    name: &str,
    library: &Arc<Library>,
    config: &Config,
    workers: &Workers,
) -> Result<Arc<Worker>, String> {
    let launch = Launch::new(
        name,
        config,
        Grants::nothing(name, config),
        Default::default(),
        Default::default(),
    );
    Worker::spawn(workers, library, &launch)
        .map_err(|error| format!("cannot start a worker: {error}"))
}

async fn describe(
    name: &str,
    library: &Arc<Library>,
    config: &Config,
    workers: &Workers,
) -> Result<Spec, String> {
    let worker = start_without_grants(name, library, config, workers)?;
    worker.describe().await.map_err(|failure| match failure {
        CallFailure::NotStarted(reason) => reason,
        failure => format!("it {failure} while loading"),
    })
}

async fn blocking<A: Send + Sync + 'static, T: Send + 'static>(
    argument: &Arc<A>,
    work: impl FnOnce(&A) -> T + Send + 'static,
) -> Result<T, String> {
    let argument = argument.clone();
    tokio::task::spawn_blocking(move || work(&argument))
        .await
        .map_err(|error| error.to_string())
}
