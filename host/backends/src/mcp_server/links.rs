//! Remembers the resources that a server's results have linked to, so that they can be read although
//! no list has them. Only the caller who got a link can follow it. All anonymous callers count as one.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;
use zmcp_common::limits::Holder;
use zmcp_pipeline::Caller;

/// Beyond this, the oldest links are forgotten.
const MAX_BYTES: usize = 2 << 20;
/// What a link takes besides its URI.
const OVERHEAD: usize = 64;
const BLOCK_TYPE: &str = "resource_link";

#[derive(Default)]
pub struct Links {
    known: HashSet<(Holder, String)>,
    oldest_first: VecDeque<(Holder, String)>,
    bytes: usize,
}

impl Links {
    pub fn contains(&self, uri: &str, caller: &Caller) -> bool {
        !self.known.is_empty() && self.known.contains(&(caller.holder(), uri.to_owned()))
    }

    pub fn add(&mut self, uri: String, caller: &Caller) {
        let link = (caller.holder(), uri);
        if self.known.insert(link.clone()) {
            self.bytes += link.1.len() + OVERHEAD;
            self.oldest_first.push_back(link);
        }
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.bytes -= oldest.1.len() + OVERHEAD;
            self.known.remove(&oldest);
        }
    }
}

/// Returns the URIs that a tool's result or a prompt links to.
pub fn find(result: &str) -> Vec<String> {
    if memchr::memmem::find(result.as_bytes(), BLOCK_TYPE.as_bytes()).is_none() {
        return Vec::new();
    }
    let result: Value = serde_json::from_str(result).unwrap_or_default();
    let items = |key: &str| result[key].as_array().into_iter().flatten();
    (items("content").chain(items("messages").map(|message| &message["content"])))
        .filter(|block| block["type"] == BLOCK_TYPE)
        .filter_map(|block| block["uri"].as_str().map(str::to_owned))
        .collect()
}
