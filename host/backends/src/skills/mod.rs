//! Skills: folders with a `SKILL.md`. Each is a backend that offers its files as resources, and its
//! instructions as a prompt.

mod files;
#[cfg(feature = "markdown-prompts")]
mod front_matter;
mod scan;

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
pub use scan::{SkillFolders, updated_uris};
use zmcp_pipeline::{Backend, Offer, Operation, Profile, Request, Response};
use zmcp_plugin_api::wire::Body;
use zmcp_protocol::{CallError, Output};

use self::files::HashedFile;
use crate::prompt_files::PromptFile;

pub struct Skill {
    profile: Profile,
    offer: Arc<Offer>,
    /// By their `skill://` URIs.
    files: BTreeMap<String, Arc<HashedFile>>,
    prompt: Option<Arc<PromptFile>>,
}

impl Backend for Skill {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.offer.clone()
    }

    fn call<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        match (request.operation, &self.prompt) {
            (Operation::ReadResource { uri, .. }, _) => async move {
                let hashed = &self.files[uri];
                let Some(text) = &hashed.text else {
                    return hashed
                        .file
                        .clone()
                        .serve(uri, &request)
                        .await
                        .map(Response::Done);
                };
                request.reserve_memory(2 * text.len()).await;
                let body = Body::Text(text.trim_start().to_owned());
                Ok(Response::Done(Output::resource(uri, "text/markdown", body)))
            }
            .boxed(),
            (_, Some(prompt)) => prompt.call(request),
            (_, None) => unreachable!("it offers only resources"),
        }
    }
}
