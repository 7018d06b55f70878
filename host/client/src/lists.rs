//! Fetches a server's lists, page by page.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use zmcp_common::text::excerpt;
use zmcp_protocol::{Members, Mirror};

use crate::{Client, RequestError, RpcError};

/// A page may be empty, but a server that gives this many in a row has nothing more.
const MAX_EMPTY_PAGES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
    Skills,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct List {
    /// Each is an object, and has a name or URI that no earlier one has.
    pub entries: Vec<Value>,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

struct Names {
    method: &'static str,
    /// A JSON pointer into the server's capabilities.
    capability: &'static str,
    /// The result's member that holds the entries.
    list: &'static str,
    /// The entry's member that tells it from the others.
    key: &'static str,
    entry: &'static str,
}

impl ListKind {
    fn names(self) -> Names {
        let (method, capability, list, key, entry) = match self {
            Self::Tools => ("tools/list", "/tools", "tools", "name", "tool"),
            Self::Prompts => ("prompts/list", "/prompts", "prompts", "name", "prompt"),
            Self::Resources => (
                "resources/list",
                "/resources",
                "resources",
                "uri",
                "resource",
            ),
            Self::Templates => (
                "resources/templates/list",
                "/resources",
                "resourceTemplates",
                "uriTemplate",
                "resource template",
            ),
            Self::Skills => (
                "skills/list",
                "/extensions/io.modelcontextprotocol~1skills",
                "skills",
                "uri",
                "skill",
            ),
        };
        Names {
            method,
            capability,
            list,
            key,
            entry,
        }
    }
}

impl Client {
    /// Fetches a whole list. It is empty if the server lacks the capability or the method.
    pub async fn list(&self, kind: ListKind) -> Result<List, RequestError> {
        let (time_limit, capability) = (self.options.timeout, kind.names().capability);
        let is_declared =
            (self.server.capabilities.pointer(capability)).is_some_and(|value| !value.is_null());
        // Hand-written servers often have tools and declare nothing.
        let declares_nothing =
            (self.server.capabilities.as_object()).is_none_or(|all| all.is_empty());
        if !(is_declared || declares_nothing && kind == ListKind::Tools) {
            return Ok(List::default());
        }
        let listed = tokio::time::timeout(time_limit.time, self.all_pages(kind)).await;
        let mut list = match listed.map_err(|_| RequestError::Lost(time_limit.error_message()))? {
            Err(RequestError::Rpc(error))
                if !is_declared || error.code == RpcError::METHOD_NOT_FOUND =>
            {
                List::default()
            }
            listed => listed?,
        };
        if kind == ListKind::Tools && self.peer.transport.has_labels() {
            self.find_mirrors(&mut list);
        }
        Ok(list)
    }

    async fn all_pages(&self, kind: ListKind) -> Result<List, RequestError> {
        let (names, mut list) = (kind.names(), List::default());
        let (mut seen, mut cursors, mut cursor) = (HashSet::new(), HashSet::new(), None::<Value>);
        let (mut empty_pages, mut size) = (0, 0);
        loop {
            let request = self.outgoing(names.method);
            let request = match &cursor {
                Some(cursor) => request.with("cursor", cursor),
                None => request,
            };
            let page = match self.request(request).await {
                // The server does not accept its own cursor, so the last page was the end.
                Err(RequestError::Rpc(error))
                    if cursor.is_some() && error.code == RpcError::INVALID_PARAMS =>
                {
                    return Ok(list);
                }
                page => page?,
            };
            size += page.get().len();
            if size > self.peer.pacer.max_message() {
                return Err(RequestError::TooLarge);
            }
            let page: Members = serde_json::from_str(page.get()).unwrap_or_default();
            let entries = page.get(names.list).map_or("null", |entries| entries.get());
            let entries: Option<Vec<&RawValue>> =
                serde_json::from_str(entries).map_err(|_| RequestError::Malformed)?;
            let (entries, known) = (entries.unwrap_or_default(), seen.len());
            for entry in &entries {
                let (key, checked) = check(entry, kind);
                match checked {
                    _ if !seen.insert(key.clone()) => {}
                    Ok(entry) => list.entries.push(entry),
                    Err(reason) => list.problems.push(skipped(names.entry, &key, &reason)),
                }
            }
            empty_pages = if entries.is_empty() {
                empty_pages + 1
            } else {
                0
            };
            let is_repetition = !entries.is_empty() && seen.len() == known;
            cursor = (page.get("nextCursor"))
                .and_then(|next| serde_json::from_str::<Option<Value>>(next.get()).ok()?)
                .filter(|next| next != "" && cursors.insert(next.to_string()));
            if cursor.is_none() || is_repetition || empty_pages >= MAX_EMPTY_PAGES {
                return Ok(list);
            }
        }
    }

    /// Notes each tool's `x-mcp-header`s. MCP has an HTTP client drop a tool that has an invalid one.
    fn find_mirrors(&self, List { entries, problems }: &mut List) {
        let mut all = HashMap::new();
        entries.retain(|tool| {
            let name = tool["name"].as_str().unwrap_or_default();
            match Mirror::find_all(&tool["inputSchema"]) {
                Ok(mirrors) if mirrors.is_empty() => {}
                Ok(mirrors) => _ = all.insert(name.to_owned(), mirrors),
                Err(reason) => {
                    problems.push(skipped("tool", name, &reason));
                    return false;
                }
            }
            true
        });
        *self.mirrors.lock() = all;
    }
}

/// Returns an entry's key, or its JSON if it has none, and the entry or what is wrong with it.
fn check(json: &RawValue, kind: ListKind) -> (String, Result<Value, String>) {
    let key = kind.names().key;
    let members: Members = serde_json::from_str(json.get()).unwrap_or_default();
    let Some(name) = (members.get(key)).and_then(|name| serde_json::from_str(name.get()).ok())
    else {
        return (json.get().to_owned(), Err(format!("it has no `{key}`")));
    };
    let entry = serde_json::from_str(json.get())
        .map_err(|error| zmcp_common::text::without_position(&error));
    let checked = entry.and_then(|mut entry: Value| {
        // Strict clients refuse a whole list for one `null` in place of an optional member.
        if let Some(members) = entry.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        if kind == ListKind::Tools && !entry["inputSchema"].is_object() {
            return Err("it has no `inputSchema`".to_owned());
        }
        Ok(entry)
    });
    (name, checked)
}

fn skipped(kind: &str, key: &str, reason: &str) -> String {
    format!("the {kind} `{}` is skipped: {reason}", excerpt(key, 100))
}
