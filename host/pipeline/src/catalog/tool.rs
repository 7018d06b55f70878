//! A tool whose spec has been checked and whose schemas are compiled.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, value::RawValue};
use zmcp_common::problem::Problem;
use zmcp_protocol::{
    CallError, ErrorKind, Mirror, ToolSpec,
    schema::{self, Schema, portable},
    tasks::Execution,
};

use crate::{Backend, Offer, Profile, virtual_tool::Wrapped};

pub struct Tool {
    /// The spec as it is listed to clients.
    pub spec: ToolSpec,
    pub mirrors: Vec<Mirror>,
    /// A caller needs all of these scopes.
    pub scopes: Vec<String>,
    pub(crate) execution: Execution,
    pub(crate) input: Schema,
    pub(crate) output: Option<Schema>,
    pub(crate) backend: Arc<dyn Backend>,
    /// The offer that the tool comes from. `raw_name` is the tool's name there.
    pub(crate) offer: Arc<Offer>,
    pub(crate) raw_name: String,
    /// Set for a virtual tool.
    pub(crate) wraps: Option<Wrapped>,
    /// The file to name when reporting a problem with this tool.
    pub(crate) file: PathBuf,
}

impl Tool {
    /// Compiles a tool from a backend's offer. The error says why it cannot be served.
    pub(super) fn offered(
        spec: ToolSpec,
        backend: &Arc<dyn Backend>,
        offer: &Arc<Offer>,
    ) -> Result<Self, String> {
        let profile = backend.profile();
        let mut tool = Self::compile(spec, backend, offer, &profile.file)?;
        if let Some(prefix) = &profile.prefix {
            tool.spec.name = format!("{prefix}_{}", tool.raw_name);
        }
        Ok(tool)
    }

    pub(crate) fn compile(
        mut spec: ToolSpec,
        backend: &Arc<dyn Backend>,
        offer: &Arc<Offer>,
        file: &Path,
    ) -> Result<Self, String> {
        if spec.name.is_empty() {
            return Err("its name is empty".to_owned());
        }
        let compile = |key: &str, schema: &mut Value| {
            let normalized = |mut schema: Value| {
                // MCP requires `type`, and a schema with only `oneOf` or the like often omits it.
                (schema.as_object_mut())
                    .map(|keywords| keywords.entry("type").or_insert("object".into()));
                schema::spell_out_boolean_properties(&mut schema);
                schema
            };
            let compile = if backend.profile().is_mcp_server {
                Schema::compile_foreign
            } else {
                Schema::compile
            };
            // A schema that names its dialect is checked in that one, which may be stricter.
            let as_written = schema
                .get("$schema")
                .map(|_| compile(&normalized(schema.clone())));
            *schema = normalized(schema::respelled(schema));
            let compiled = as_written
                .and_then(Result::ok)
                .map_or_else(|| compile(schema), Ok);
            compiled.map_err(|reason| format!("its `{key}` {reason}"))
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
            execution: Execution::take_from(&mut spec)?,
            raw_name: spec.name.clone(),
            spec,
            scopes: backend.profile().scopes.clone(),
            input,
            output,
            backend: backend.clone(),
            offer: offer.clone(),
            wraps: None,
            file: file.to_owned(),
        })
    }

    /// The profile of the backend that runs it.
    pub fn profile(&self) -> &Profile {
        self.backend.profile()
    }

    /// The names of the arguments that zmcp supplies.
    pub(crate) fn injected(&self) -> impl Iterator<Item = &String> {
        self.wraps
            .iter()
            .flat_map(|wrapped| wrapped.config.inject.keys())
    }

    /// The names of its arguments, including those in branches of its schema.
    pub(crate) fn argument_names(&self) -> Vec<String> {
        let merged = portable::merged(self.input.source());
        portable::properties(&merged).keys().cloned().collect()
    }

    /// A tool may take arguments that it does not declare, so what its upstream's table supplies to
    /// other tools is refused here too.
    pub(crate) fn refuse_supplied_arguments(&self, arguments: &RawValue) -> Result<(), CallError> {
        let Some(supplied) = self.profile().supplied() else {
            return Ok(());
        };
        match serde_json::from_str::<zmcp_protocol::Members>(arguments.get()) {
            Ok(given) if !given.keys().any(|name| supplied.protects(name)) => Ok(()),
            _ => Err(ErrorKind::ForbiddenArgument
                .refused(self.invalid_arguments("one of them may be set only by the server"))),
        }
    }

    pub(crate) fn invalid_arguments(&self, reason: &str) -> String {
        format!("Invalid arguments for `{}`: {reason}.", self.spec.name)
    }

    /// Returns the reasons why known clients would reject this tool, apart from those that zmcp
    /// fixes when it lists the tool.
    pub fn client_objections(&self) -> impl Iterator<Item = Problem> {
        // OpenAI's limit, less opencode's prefix.
        const LONGEST_NAME: usize = 64 - "zmcp_".len();
        let name = &self.spec.name;
        let has_odd_name = name
            .chars()
            .any(|c| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
        let is_odd_key = |key: &&String| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
            !(1..=64).contains(&key.len()) || !key.chars().all(is_plain)
        };
        let schema = &self.spec.input_schema;
        let objections = [
            portable::properties(schema).keys().find(is_odd_key).map(|key| {
                format!("Anthropic's API refuses its argument `{key}`; rename that with a virtual tool, to at most 64 of A-Z, a-z, 0-9, `_`, `.` and `-`")
            }),
            ["enum", "not"].into_iter().find(|keyword| schema.get(keyword).is_some()).map(|keyword| {
                format!("OpenAI's API refuses the `{keyword}` at the root of its schema; give it another `input_schema` with a virtual tool")
            }),
            has_odd_name.then(|| "Claude Desktop refuses its name; keep to A-Z, a-z, 0-9, `_` and `-`".to_owned()),
            (name.len() > LONGEST_NAME).then(|| format!("OpenAI's API refuses its name, which is over 64 characters with opencode's prefix; shorten it to {LONGEST_NAME}")),
        ];
        objections.into_iter().flatten().map(move |objection| {
            Problem::new(&self.file, format!("the tool `{name}`: {objection}"))
        })
    }
}
