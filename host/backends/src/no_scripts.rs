//! Stands in for script plugins in a build without the `upstreams` feature.

use std::{path::Path, sync::Arc};

use zmcp_config::Config;
use zmcp_pipeline::Offer;
use zmcp_plugin_api::Needs;

use crate::{
    plugins::{Candidate, Language, Loaded},
    process::Workers,
};

const UNSUPPORTED: &str = "this program was built without zmcp's `upstreams` feature";

pub fn load_from_cache(_: &Candidate, _: Language, _: &Config, _: &Workers) -> Option<Loaded> {
    Some(Err(UNSUPPORTED.to_owned()))
}

pub async fn load(_: &Candidate, _: Language, _: &Config, _: &Workers) -> Loaded {
    Err(UNSUPPORTED.to_owned())
}

pub fn needs(_: &str, _: Language, _: &Path) -> Result<Needs, String> {
    Err(UNSUPPORTED.to_owned())
}

pub async fn verify(_: &str, _: Language, _: &Path, _: &Config, _: &Workers) -> Result<(), String> {
    Err(UNSUPPORTED.to_owned())
}

pub fn last_offer(_: &Candidate, _: &Config) -> Option<Arc<Offer>> {
    None
}
