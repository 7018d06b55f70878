//! Holds a script's place while it is loaded for the first time, which may take minutes.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use zmcp_config::WAIT_AT_START;
use zmcp_pipeline::{Backend, Offer, Profile, Request, Response};
use zmcp_protocol::CallError;

use super::Candidate;

pub struct Starting {
    profile: Profile,
    offer: Arc<Offer>,
}

impl Starting {
    pub fn new(candidate: &Candidate) -> Arc<Self> {
        Arc::new(Self {
            profile: Profile {
                kind: "plugin",
                name: candidate.name.clone(),
                file: candidate.path.clone(),
                ..Profile::default()
            },
            offer: Arc::new(Offer {
                is_pending: true,
                starting: Some(Instant::now() + WAIT_AT_START),
                ..Offer::default()
            }),
        })
    }
}

impl Backend for Starting {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn offer(&self) -> Arc<Offer> {
        self.offer.clone()
    }

    fn call<'a>(&'a self, _: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        unreachable!("it offers nothing")
    }
}
