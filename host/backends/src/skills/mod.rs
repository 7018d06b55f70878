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
use zmcp_protocol::CallError;

use crate::{prompt_files::PromptFile, resource_files::ResourceFile};

pub struct Skill {
    profile: Profile,
    offer: Arc<Offer>,
    /// By their `skill://` URIs.
    files: BTreeMap<String, ResourceFile>,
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
                let file = self.files[uri].clone();
                file.serve(uri, &request).await.map(Response::Done)
            }
            .boxed(),
            (_, Some(prompt)) => prompt.call(request),
            (_, None) => unreachable!("it offers only resources"),
        }
    }
}
