//! Reads a listed file, or lists a folder.

use std::{io, path::Path};

use zmcp_common::{os, text};
use zmcp_pipeline::Request;
use zmcp_plugin_api::wire::{Body, base64};
use zmcp_protocol::{CallError, ErrorKind, Output, file_uri};

use super::{FileIndex, index::ResourceFile, mime};

use crate::turns::in_turn;

pub enum Contents {
    Text(String),
    Bytes(Vec<u8>),
}

pub enum ReadError {
    /// Also returned for a file that exists but is not listed, so that the error reveals nothing.
    NotFound,
    TooLarge,
    Failed(io::Error),
}

impl FileIndex {
    /// Lists a folder's children, one URI per line. A subfolder's URI ends in a slash.
    pub(super) fn children(&self, folder: &Path) -> Option<String> {
        let prefix = file_uri::of_folder(folder)?;
        self.root_uris
            .iter()
            .find(|root| prefix.starts_with(*root))?;
        let mut children: Vec<&str> = (self.files.range(prefix.clone()..))
            .map_while(|(uri, _)| {
                let rest = uri.strip_prefix(&prefix)?;
                Some(
                    rest.find('/')
                        .map_or(uri.as_str(), |slash| &uri[..=prefix.len() + slash]),
                )
            })
            .collect();
        children.dedup();
        let is_listed = !children.is_empty() || self.root_uris.contains(&prefix);
        is_listed.then(|| children.iter().flat_map(|child| [child, "\r\n"]).collect())
    }
}

impl ResourceFile {
    /// Answers a request to read this file, which is listed as `uri`.
    pub(crate) async fn serve(self, uri: &str, request: &Request<'_>) -> Result<Output, CallError> {
        let limit = request.limits.resource_size;
        // The bytes and their text or base64 are in memory together for a moment.
        request
            .reserve_memory(2 * limit.bytes().min(self.size() as usize))
            .await;
        let reading = in_turn(move || {
            Ok(match self.read(limit.bytes())? {
                Contents::Text(text) => (mime::as_listed(&self.relative), Body::Text(text)),
                Contents::Bytes(bytes) => {
                    (mime::of_blob(&self.relative), Body::Blob(base64(&bytes)))
                }
            })
        });
        let (mime_type, body) = reading.await.map_err(|error| match error {
            ReadError::NotFound => CallError::resource_not_found(uri),
            ReadError::TooLarge => ErrorKind::InvalidResult
                .refused(format!("{uri} {}.", limit.exceeded("resource_size"))),
            ReadError::Failed(error) => {
                ErrorKind::BackendFailed.refused(format!("Cannot read {uri}: {error}"))
            }
        })?;
        Ok(Output::resource(uri, mime_type, body))
    }

    /// Blocks.
    pub(crate) fn read(&self, max_size: usize) -> Result<Contents, ReadError> {
        let real = self.target.as_ref().unwrap_or(&self.relative);
        // Since the scan, a part of the path may have become a link to something unlisted.
        let path = self.root.join(real);
        if os::canonical(&path)? != path {
            return Err(ReadError::NotFound);
        }
        let file = os::open_inside(&self.root, real)?;
        if file.metadata()?.len() > max_size as u64 {
            return Err(ReadError::TooLarge);
        }
        let bytes = text::read_at_most(file, max_size)?.ok_or(ReadError::TooLarge)?;
        let text = if mime::is_binary(&self.relative) {
            None
        } else {
            text::decode(&bytes)
        };
        Ok(match text {
            Some(text) => Contents::Text(text.into_owned()),
            None => Contents::Bytes(bytes),
        })
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound {
            Self::NotFound
        } else {
            Self::Failed(error)
        }
    }
}
