//! A tool whose spec has been checked and whose schemas are compiled.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::Entry;
use crate::{
    config::{Config, VirtualTool},
    mask::Mask,
    plugins::Plugin,
    problem::Problem,
    protocol::{Mirror, ToolSpec},
    schema::{self, Schema, portable},
    upstream::Upstream,
    virtual_tools,
};

pub struct Tool {
    /// As clients see it.
    pub spec: ToolSpec,
    pub input: Schema,
    pub output: Option<Schema>,
    pub mirrors: Vec<Mirror>,
    /// A caller needs all of them.
    pub scopes: Vec<String>,
    pub source: Source,
    /// The name that the source knows it by.
    pub own_name: String,
    pub mapping: Option<Mapping>,
    /// The file to name in a problem.
    file: PathBuf,
}

#[derive(Clone)]
pub enum Source {
    Plugin(Plugin),
    /// With the tool's input schema, as the upstream listed it.
    Upstream(Arc<Upstream>, Value),
}

/// What makes a tool a virtual one.
pub struct Mapping {
    pub config: VirtualTool,
    pub raw: Arc<Tool>,
    /// The names of the arguments that the model may give, as a schema's `properties`.
    pub shown: Value,
}

impl Source {
    pub fn name(&self) -> &str {
        match self {
            Self::Plugin(plugin) => plugin.name(),
            Self::Upstream(upstream, _) => &upstream.name,
        }
    }

    pub fn is(&self, plugin: &Plugin) -> bool {
        matches!(self, Self::Plugin(own) if own == plugin)
    }

    /// Hides what zmcp sends to it, and a client must not see.
    pub fn mask(&self) -> Mask {
        match self {
            Self::Plugin(_) => Mask::default(),
            Self::Upstream(upstream, _) => upstream.mask(),
        }
    }
}

impl Tool {
    pub(super) fn of_plugin(mut spec: ToolSpec, plugin: Plugin) -> Result<Self, String> {
        plugin.declare_grants_in(&mut spec);
        let tool = Self::new(spec, Source::Plugin(plugin.clone()), plugin.path())?;
        Ok(tool.served_with(&plugin.config().prefix, &plugin.config().scopes))
    }

    pub(super) fn of_upstream(
        listed: &Value,
        upstream: &Arc<Upstream>,
        config: &Config,
    ) -> Result<Self, String> {
        let mut masked = listed.clone();
        upstream.mask().descriptions(&mut masked);
        let mut spec: ToolSpec =
            serde_path_to_error::deserialize(masked).map_err(|error| error.to_string())?;
        // Older revisions have no other kind of output, and zmcp runs no tasks.
        spec.output_schema
            .take_if(|schema| schema["type"] != "object");
        if spec
            .other
            .shift_remove("execution")
            .is_some_and(|execution| execution["taskSupport"] == "required")
        {
            return Err("it runs only as a task, which zmcp does not support".to_owned());
        }
        let tool = Self::new(
            spec,
            Source::Upstream(upstream.clone(), listed["inputSchema"].clone()),
            &config.file,
        )?;
        Ok(tool.served_with(&upstream.config.prefix, &upstream.config.scopes))
    }

    pub(super) fn over(
        raw: Arc<Self>,
        name: &str,
        own: &VirtualTool,
        config: &Config,
    ) -> Result<Self, String> {
        let mask = virtual_tools::hide_names(Mask::default(), &raw.own_name, name, own);
        let spec = virtual_tools::derive_spec(name, own, &raw.spec, raw.input.source(), &mask)?;
        let mut tool = Self::new(spec, raw.source.clone(), &config.file)?;
        if own.input_schema.is_some() {
            // The operator's own patterns may be all that guards the raw tool.
            tool.input = Schema::compile(tool.input.source())?;
        }
        Ok(Self {
            scopes: own.scopes.iter().chain(&raw.scopes).cloned().collect(),
            own_name: raw.own_name.clone(),
            mapping: Some(Mapping {
                config: own.clone(),
                raw,
                shown: portable::merged(tool.input.source()),
            }),
            ..tool
        })
    }

    fn new(mut spec: ToolSpec, source: Source, file: &Path) -> Result<Self, String> {
        if spec.name.is_empty() {
            return Err("its name is empty".to_owned());
        }
        let compile = |key: &str, schema: &mut Value| {
            // MCP requires it, and a schema that only branches often leaves it out.
            schema
                .as_object_mut()
                .map(|keywords| keywords.entry("type").or_insert("object".into()));
            schema::spell_out_boolean_properties(schema);
            let is_foreign = matches!(source, Source::Upstream(..));
            if is_foreign {
                Schema::compile_foreign(schema)
            } else {
                Schema::compile(schema)
            }
            .map_err(|reason| format!("its `{key}` {reason}"))
        };
        let input = compile("inputSchema", &mut spec.input_schema)?;
        let output = spec
            .output_schema
            .as_mut()
            .map(|schema| compile("outputSchema", schema))
            .transpose()?;
        spec.input_schema = portable::input(&spec.input_schema);
        spec.output_schema = spec.output_schema.as_ref().map(portable::output);
        Ok(Self {
            mirrors: Mirror::find_all(&spec.input_schema)?,
            own_name: spec.name.clone(),
            spec,
            input,
            output,
            scopes: Vec::new(),
            source,
            mapping: None,
            file: file.to_owned(),
        })
    }

    fn served_with(mut self, prefix: &Option<String>, scopes: &[String]) -> Self {
        if let Some(prefix) = prefix {
            self.spec.name = format!("{prefix}_{}", self.own_name);
        }
        Self {
            scopes: scopes.to_vec(),
            ..self
        }
    }
}

impl Tool {
    /// What would keep a client from showing this tool, and cannot be mended by listing it otherwise.
    pub fn client_objections(&self) -> impl Iterator<Item = Problem> {
        // Claude Code has the longest prefix.
        const LONGEST_NAME: usize = 64 - "mcp__zmcp__".len();
        let name = &self.spec.name;
        let has_odd_name = name
            .chars()
            .any(|c| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
        let objections = [
            has_odd_name.then(|| "Claude Desktop, Claude Code and VS Code refuse its name; keep to A-Z, a-z, 0-9, `_` and `-`".to_owned()),
            (name.len() > LONGEST_NAME).then(|| format!("Claude Code refuses its name, which is over 64 characters with a prefix; shorten it to {LONGEST_NAME}")),
            portable::root_branching(&self.spec.input_schema).map(|keyword| {
                format!("Claude Code drops it under MCP 2026-07-28, where the `{keyword}` at the root of its schema is listed as written; move that into an argument")
            }),
        ];
        objections.into_iter().flatten().map(move |objection| {
            Problem::new(&self.file, format!("the tool `{name}`: {objection}"))
        })
    }
}

impl Entry for Tool {
    const KIND: &str = "tool";
    const FIX_FOR_CLASH: &str =
        "remove one, or give a plugin or an upstream a `prefix` in zmcp.toml";

    fn key(&self) -> &str {
        &self.spec.name
    }

    fn file(&self) -> &Path {
        &self.file
    }

    /// A new build may behave differently behind the same spec.
    fn looks_like(&self, other: &Self) -> bool {
        let is_same_build = match &other.source {
            Source::Plugin(plugin) => self.source.is(plugin),
            Source::Upstream(..) => true,
        };
        self.spec == other.spec && self.scopes == other.scopes && is_same_build
    }
}
