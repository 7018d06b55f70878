//! What a server has listed, and the cache that lets zmcp serve that without starting it.

use std::{collections::BTreeSet, fs, io, path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zmcp_client::{Client, List, ListKind, RequestError};
use zmcp_common::{digest, os, secrets::Mask};
use zmcp_config::Config;
use zmcp_pipeline::{Offer, Rejected};
use zmcp_protocol::{PromptSpec, ToolSpec, tasks::OWN_META};

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    tools: List,
    prompts: List,
    resources: List,
    templates: List,
    instructions: Option<String>,
    pub version: Option<String>,
    /// The tools that run only as tasks.
    pub task_tools: BTreeSet<String>,
    /// Whether it has to be started with `initialize`.
    pub fails_probe: bool,
    /// Whether it asks for the client's roots when it starts.
    pub wants_roots: bool,
}

/// The file that holds one server's listing.
#[derive(Clone, PartialEq)]
pub struct ListingCache {
    file: PathBuf,
    /// A hash of all that the listing may depend on.
    key: String,
}

#[derive(Serialize, Deserialize)]
struct Record<L> {
    key: String,
    listing: L,
}

impl Listing {
    /// Without `forwards`, asks only for tools. With `known`, takes the other lists from that. `mask`
    /// hides the server's credentials.
    pub async fn fetch(
        client: &Client,
        forwards: bool,
        known: Option<&Self>,
        mask: impl Fn() -> Mask,
    ) -> Result<Self, RequestError> {
        let optional = async |kind, of: fn(&Self) -> &List| match known {
            _ if !forwards => Ok(List::default()),
            Some(known) => Ok(of(known).clone()),
            None => match client.list(kind).await {
                // Its tools are still worth serving.
                Err(error) if !client.is_closed() => Ok(List {
                    problems: vec![format!("one of its lists is skipped: {error}")],
                    ..List::default()
                }),
                listed => listed,
            },
        };
        let (tools, prompts, resources, templates) = tokio::try_join!(
            client.list(ListKind::Tools),
            optional(ListKind::Prompts, |known| &known.prompts),
            optional(ListKind::Resources, |known| &known.resources),
            optional(ListKind::Templates, |known| &known.templates)
        )?;
        let (mut lists, mask) = ([tools, prompts, resources, templates], mask());
        for list in &mut lists {
            list.entries
                .iter_mut()
                .for_each(|entry| mask.descriptions(entry));
            list.problems
                .iter_mut()
                .for_each(|problem| mask.apply(problem));
        }
        let ([tools, prompts, resources, templates], server) = (lists, client.server());
        let instructions =
            (server.instructions.as_ref()).filter(|text| forwards && !text.trim().is_empty());
        let task_tools = (tools.entries.iter())
            .filter(|tool| server.has_handshake && tool["execution"]["taskSupport"] == "required")
            .filter_map(|tool| tool["name"].as_str().map(str::to_owned));
        Ok(Self {
            task_tools: task_tools.collect(),
            tools,
            prompts,
            resources,
            templates,
            instructions: instructions.map(|text| mask.prose(text)),
            version: Some(mask.prose(&server.version)).filter(|version| !version.is_empty()),
            fails_probe: server.fails_probe,
            wants_roots: false,
        })
    }

    /// The catalog gives tools their prefix, and this gives it to prompts.
    pub fn offer(&self, prefix: Option<&str>) -> Offer {
        let prompt = |listed: &Value| {
            let mut listed = listed.clone();
            let arguments = listed.get_mut("arguments").and_then(Value::as_array_mut);
            for argument in arguments
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut)
            {
                argument.retain(|_, value| !value.is_null());
            }
            let mut spec: PromptSpec = Offer::parse(&listed)?;
            prefix.inspect(|prefix| spec.name = format!("{prefix}_{}", spec.name));
            Ok(spec)
        };
        Offer {
            tools: self.tools.entries.iter().map(tool).collect(),
            prompts: self.prompts.entries.iter().map(prompt).collect(),
            resources: self.resources.entries.iter().map(Offer::parse).collect(),
            templates: self.templates.entries.iter().map(Offer::parse).collect(),
            instructions: self.instructions.clone(),
            ..Offer::default()
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = &String> {
        let lists = [&self.tools, &self.prompts, &self.resources, &self.templates];
        lists.into_iter().flat_map(|list| &list.problems)
    }
}

fn tool(listed: &Value) -> Result<ToolSpec, Rejected> {
    let mut spec: ToolSpec = Offer::parse(listed)?;
    // Older revisions allow only objects as output schemas.
    spec.output_schema
        .take_if(|schema| schema["type"] != "object");
    // zmcp waits for a task of 2025-11-25 itself, so any of its own clients can call such a tool.
    let execution = spec.other.shift_remove("execution").unwrap_or_default();
    if matches!(
        execution["taskSupport"].as_str(),
        Some("optional" | "required")
    ) && let Value::Object(meta) = spec.other.entry("_meta").or_insert(json!({}))
        && let Value::Object(own) = meta.entry(OWN_META).or_insert(json!({}))
    {
        own.entry("task").or_insert("optional".into());
    }
    Ok(spec)
}

impl ListingCache {
    /// `settings` is any text that changes when the server's command or config does.
    pub fn new(config: &Config, kind: &str, name: &str, settings: &str) -> Self {
        let owner = format!("{:?}", (&config.file, kind, name));
        Self {
            file: config
                .places
                .cache
                .join("listings")
                .join(digest(owner.as_bytes())),
            // Another version of zmcp may keep more of a listing.
            key: digest(format!("{} {settings}", env!("CARGO_PKG_VERSION")).as_bytes()),
        }
    }

    /// Returns the listing and its age. Blocks.
    pub fn read(&self) -> Option<(Arc<Listing>, Duration)> {
        let record = self.record().filter(|record| record.key == self.key)?;
        let written = self.file.metadata().ok()?.modified().ok()?;
        // A time in the future says nothing about its age.
        Some((
            Arc::new(record.listing),
            written.elapsed().unwrap_or(Duration::MAX),
        ))
    }

    /// Returns the listing even if the server's settings have changed since. Blocks.
    pub fn read_any_version(&self) -> Option<Listing> {
        self.record().map(|record| record.listing)
    }

    /// Blocks.
    pub fn write(&self, listing: &Listing) -> io::Result<()> {
        let key = self.key.clone();
        os::write_privately(&self.file, &serde_json::to_vec(&Record { key, listing })?)
    }

    fn record(&self) -> Option<Record<Listing>> {
        serde_json::from_slice(&fs::read(&self.file).ok()?).ok()
    }
}
