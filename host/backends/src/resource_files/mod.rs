//! The backend for resources that are files. A file that is not listed cannot be read: a URI is only
//! ever a key into the index, never a path to open.

mod index;
mod mime;
mod private;
mod read;

use std::{
    ops::Bound::{Excluded, Unbounded},
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{FutureExt, future::BoxFuture};
pub use index::{Changes, FileIndex, ResourceFile};
use parking_lot::{RwLock, RwLockReadGuard};
pub(crate) use read::{Contents, ReadError};
use tokio_util::sync::CancellationToken;
use zmcp_config::Config;
use zmcp_pipeline::{Backend, Deadline, Offer, Operation, Profile, Request, Response};
use zmcp_plugin_api::wire::Body;
use zmcp_protocol::{CallError, Output, ResourceSpec, file_uri};

use crate::turns::in_turn;

/// One backend serves all of the folders. Its index changes in place, so a saved file needs no new
/// catalog.
pub struct ResourceFiles {
    profile: Profile,
    offer: Arc<Offer>,
    index: Arc<RwLock<FileIndex>>,
    /// Cancelled when the first scan is done. A large folder takes a while, and only requests for
    /// resources wait for it.
    scanned: CancellationToken,
}

impl Default for ResourceFiles {
    fn default() -> Self {
        Self {
            profile: Profile {
                deadline: Deadline::None,
                ..Profile::default()
            },
            offer: Arc::new(Offer {
                scheme: Some("file"),
                ..Offer::default()
            }),
            index: Arc::default(),
            scanned: CancellationToken::new(),
        }
    }
}

impl ResourceFiles {
    /// Blocks while it reads all of the folders. `on_folder` is called with each before it is read.
    pub fn scan(&self, config: &Config, on_folder: &dyn Fn(&Path)) -> Changes {
        let newer = FileIndex::scan(
            &config.folders.resources,
            &config.private_files(),
            on_folder,
        );
        let changes = self.scanned.is_cancelled().then(|| {
            let index = self.index();
            index.changes(&index.edits_towards(&newer))
        });
        // The old index is freed after the lock is released.
        let _older = std::mem::replace(&mut *self.index.write(), newer);
        self.scanned.cancel();
        changes.unwrap_or_default()
    }

    /// Applies the changes at these paths without reading any folder. Returns `None`, and changes
    /// nothing, if they need a new [`ResourceFiles::scan`]. Blocks.
    pub fn update<'a>(
        &self,
        paths: impl Iterator<Item = &'a PathBuf>,
        config: &Config,
    ) -> Option<Changes> {
        if self.has_other_rules(config) {
            return None;
        }
        let index = self.index();
        let edits = paths
            .map(|path| index.edits_for(path))
            .collect::<Option<Vec<_>>>()?
            .concat();
        let changes = index.changes(&edits);
        drop(index);
        let files = &mut self.index.write().files;
        for (uri, file) in edits {
            match file {
                Some(file) => files.insert(uri, file),
                None => files.remove(&uri),
            };
        }
        Some(changes)
    }

    /// Blocks. Returns whether what is left out now depends on other files than at the last scan:
    /// another config or audit file, or the ignore files of another repository.
    pub fn has_other_rules(&self, config: &Config) -> bool {
        let index = self.index();
        config.private_files() != index.private
            || index.find_enclosing_ignore_files() != index.enclosing_ignore_files
    }

    pub fn index(&self) -> RwLockReadGuard<'_, FileIndex> {
        self.index.read()
    }

    async fn read(&self, uri: &str, request: &Request<'_>) -> Result<Output, CallError> {
        let path = file_uri::to_path(uri).ok_or_else(|| CallError::resource_not_found(uri))?;
        let file = file_uri::of_file(&path).and_then(|key| self.index().files.get(&key).cloned());
        if let Some(file) = file {
            return file.serve(uri, request).await;
        }
        let index = self.index.clone();
        let children = in_turn(move || index.read().children(&path)).await;
        let list = children.ok_or_else(|| CallError::resource_not_found(uri))?;
        Ok(Output::resource(uri, "text/uri-list", Body::Text(list)))
    }
}

impl Backend for ResourceFiles {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.offer.clone()
    }

    fn call<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        async move {
            self.scanned.cancelled().await;
            Ok(Response::Done(match request.operation {
                Operation::ReadResource { uri, .. } => self.read(uri, &request).await?,
                // A file has no arguments to complete.
                Operation::CompleteResource { template, .. }
                    if self.index().files.contains_key(template) =>
                {
                    Output::suggestions(&[])
                }
                Operation::CompleteResource { template, .. } => {
                    return Err(CallError::invalid_params(format!(
                        "Unknown resource template: {template}"
                    )));
                }
                _ => unreachable!("it offers only resources"),
            }))
        }
        .boxed()
    }

    fn list_resources<'a>(
        &'a self,
        after: Option<&'a str>,
        count: usize,
    ) -> BoxFuture<'a, Vec<ResourceSpec>> {
        async move {
            self.scanned.cancelled().await;
            let index = self.index();
            let files = index
                .files
                .range::<str, _>((after.map_or(Unbounded, Excluded), Unbounded));
            files
                .take(count)
                .map(|(uri, file)| file.spec(uri))
                .collect()
        }
        .boxed()
    }
}
