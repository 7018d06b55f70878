//! The list methods, with pagination, and `skills/get`. A cursor holds the last key that was sent, so it needs
//! no state on the server and survives a change to the list.

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use serde_json::value::{RawValue, to_raw_value};
use zmcp_common::limits::SMALL_MESSAGE;
use zmcp_pipeline::{Call, Client, Reply};
use zmcp_protocol::{CallError, Method, apps, older, outgoing::ResultKind, skills, typed_words};

use crate::exchange::Exchange;

/// Large, because some clients never ask for a second page.
const PAGE_LENGTH: usize = 1000;

struct Page {
    /// The result's key, such as `tools`.
    list: &'static str,
    /// The last key of the previous page, from the request's cursor.
    after: Option<String>,
    max_bytes: usize,
    items: Vec<Box<RawValue>>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Subject {
    uri: String,
}

pub async fn answer(exchange: &Exchange) -> Result<Reply, CallError> {
    let (call, buffers) = (&exchange.call, &exchange.server.pipeline.buffers);
    call.check_rate()?;
    let (json, holder) = (encoded_page(exchange).await?, call.caller.holder());
    let size = json.len();
    let held = if size <= SMALL_MESSAGE {
        Some(buffers.hold(&holder, json))
    } else {
        buffers.try_hold(&holder, json)
    };
    let json = match held {
        Some(json) => json,
        // Drop a large page and rebuild it later, so that it holds no memory while it waits for
        // room.
        None => {
            let _room = buffers.reserve_reply(&holder, size).await;
            buffers.hold(&holder, encoded_page(exchange).await?)
        }
    };
    Ok(Reply { json, error: None })
}

async fn encoded_page(exchange: &Exchange) -> Result<String, CallError> {
    let call @ Call {
        catalog,
        caller,
        revision,
        ..
    } = &exchange.call;
    let page = match exchange.method {
        Method::ListTools => {
            let page = Page::requested(exchange, "tools")?;
            // Any other client would show the model the tools that are meant for a view.
            let has_apps = exchange.capabilities().has_extension(apps::EXTENSION);
            let tools = page
                .rest_of(&catalog.tools)
                .filter(|(_, tool)| caller.has_scopes(&tool.scopes))
                .filter(|(_, tool)| has_apps || !tool.spec.is_only_for_views());
            page.fill(tools.map(|(name, tool)| {
                (
                    name,
                    catalog
                        .views
                        .checked(tool, older::tool_spec(&tool.spec, *revision)),
                )
            }))
        }
        Method::ListPrompts => {
            let page = Page::requested(exchange, "prompts")?;
            let has_skills = exchange.capabilities().has_extension(skills::EXTENSION);
            let prompts = (page.rest_of(&catalog.prompts))
                .filter(|(_, prompt)| caller.has_scopes(&prompt.profile().scopes))
                .filter(|(_, prompt)| !(has_skills && prompt.is_of_skill()));
            let client = exchange.known_client();
            page.fill(
                prompts.map(|(name, prompt)| (name, typed_words::listed(&prompt.spec, client))),
            )
        }
        Method::ListTemplates => {
            let page = Page::requested(exchange, "resourceTemplates")?;
            let templates = (page.rest_of(&catalog.templates))
                .filter(|(_, template)| caller.has_scopes(&template.profile().scopes));
            page.fill(templates.map(|(key, template)| (key, &template.spec.listed)))
        }
        Method::ListSkills => {
            let page = Page::requested(exchange, "skills")?;
            let skills = page.rest_of(&catalog.skills);
            page.fill(skills.map(|(uri, skill)| (uri, &**skill)))
        }
        Method::GetSkill => {
            let Subject { uri } = exchange.params.read()?;
            let unknown = || CallError::invalid_params(format!("No skill is served at {uri}"));
            let skill = catalog.skills.get(&uri).ok_or_else(unknown)?;
            return call.encode(
                &BTreeMap::from([("skill", &**skill)]),
                ResultKind::CacheableByAll,
            );
        }
        Method::ReadDirectory => {
            let (page, Subject { uri }) = (
                Page::requested(exchange, "resources")?,
                exchange.params.read()?,
            );
            let children = catalog.directory(&uri, caller)?;
            let rest = page.rest_of(&children);
            page.fill(rest)
        }
        _ => {
            let page = Page::requested(exchange, "resources")?;
            // Ask for one extra item to learn whether there is a next page.
            let specs = catalog
                .list_resources(caller, page.after.as_deref(), PAGE_LENGTH + 1)
                .await;
            return call.encode(&page.fill(specs.iter()), ResultKind::CacheableByCaller);
        }
    };
    call.encode(&page, ResultKind::CacheableByAll)
}

impl Page {
    /// Creates an empty page that starts at the request's cursor.
    fn requested(exchange: &Exchange, list: &'static str) -> Result<Self, CallError> {
        #[derive(Deserialize)]
        struct Params {
            cursor: Option<String>,
        }
        let Params { cursor } = exchange.params.read()?;
        let invalid = || CallError::invalid_params("Invalid cursor; list again without one");
        // Some clients start with an empty cursor. This server never gives one out.
        let cursor = cursor.filter(|cursor| !cursor.is_empty());
        let after = cursor
            .map(|cursor| decode(list, &cursor).ok_or_else(invalid))
            .transpose()?;
        let max_bytes = exchange.server.limits.message_size.bytes() / 2;
        Ok(Self {
            list,
            after,
            max_bytes,
            items: Vec::new(),
            next_cursor: None,
        })
    }

    /// Returns the entries after the cursor.
    fn rest_of<'a, T>(
        &self,
        entries: &'a BTreeMap<String, T>,
    ) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
        entries.range::<str, _>((self.after.as_deref().map_or(Unbounded, Excluded), Unbounded))
    }

    /// Takes as many items as fit. They must come in the order of their keys.
    fn fill<'a, T: Serialize>(mut self, items: impl Iterator<Item = (&'a String, T)>) -> Self {
        let (mut bytes, mut last_key) = (0, None::<&String>);
        for (key, item) in items {
            let item = to_raw_value(&item).expect("a list's entries are plain JSON");
            bytes += item.get().len();
            if let Some(last_key) =
                last_key.filter(|_| self.items.len() == PAGE_LENGTH || bytes > self.max_bytes)
            {
                self.next_cursor =
                    Some(BASE64_URL_SAFE_NO_PAD.encode(format!("{}:{last_key}", self.list)));
                break;
            }
            self.items.push(item);
            last_key = Some(key);
        }
        self
    }
}

fn decode(list: &str, cursor: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    Some(text.strip_prefix(list)?.strip_prefix(':')?.to_owned())
}

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut result = serializer.serialize_map(None)?;
        result.serialize_entry(self.list, &self.items)?;
        if let Some(cursor) = &self.next_cursor {
            result.serialize_entry("nextCursor", cursor)?;
        }
        result.end()
    }
}
