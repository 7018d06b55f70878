//! Virtual tools. A virtual tool wraps a tool of any backend: the model sees different names and
//! fewer arguments, and zmcp supplies the rest. Anything ambiguous is refused.

mod arguments;
mod spec;

use std::{path::Path, sync::Arc};

use serde_json::{Map, Value, value::RawValue};
use zmcp_common::secrets::{Mask, rule};
use zmcp_config::{Environment, Injection, VirtualTool};
use zmcp_protocol::{
    CallError, ErrorKind, ToolSpec,
    schema::{Schema, plain, portable},
};

use self::arguments::{check_supplied, is_blank, raw_arguments, resolve};
use crate::{Call, catalog::Tool};

/// The raw tool behind a virtual tool, and the mapping between the two.
pub struct Wrapped {
    pub raw: Arc<Tool>,
    pub config: VirtualTool,
    /// A schema whose `properties` are the arguments that the model may give.
    shown: Value,
}

/// One call's arguments for the raw tool.
pub struct Injected<'a> {
    pub arguments: Box<RawValue>,
    /// The arguments that zmcp supplied.
    values: Map<String, Value>,
    tool: &'a Tool,
    config: &'a VirtualTool,
    environment: &'a Environment,
}

/// Makes the virtual tool that a table in `file` describes. The error says how it does not match
/// the raw tool.
pub fn wrap(raw: Arc<Tool>, name: &str, table: &VirtualTool, file: &Path) -> Result<Tool, String> {
    let mask = hide_names(Mask::default(), &raw.raw_name, name, table);
    let spec = spec::derive_spec(name, table, &raw.spec, raw.input.source(), &mask)?;
    let mut tool = Tool::compile(spec, &raw.backend, &raw.offer, file)?;
    if table.input_schema.is_some() {
        // Check every pattern here, since a pattern that the operator wrote may be the raw tool's
        // only protection.
        tool.input = Schema::compile(tool.input.source())?;
    }
    Ok(Tool {
        scopes: table.scopes.iter().chain(&raw.scopes).cloned().collect(),
        raw_name: raw.raw_name.clone(),
        wraps: Some(Wrapped {
            config: table.clone(),
            raw,
            shown: portable::merged(tool.input.source()),
        }),
        ..tool
    })
}

/// Makes the tool that stands in for an exposed one, some of whose arguments its upstream's table
/// supplies. Nothing else about it changes.
pub fn cover(raw: Arc<Tool>, table: &VirtualTool, file: &Path) -> Result<Tool, String> {
    let mut tool = wrap(raw.clone(), &raw.spec.name, table, file)?;
    tool.spec = ToolSpec {
        input_schema: tool.spec.input_schema,
        ..raw.spec.clone()
    };
    Ok(tool)
}

/// The variables that a table injects, and that are unset or blank.
pub fn unset_variables(table: &VirtualTool) -> impl Iterator<Item = &String> {
    (table.injected_variables())
        .filter(|name| (table.variables.get(*name)).is_none_or(|value| value.trim().is_empty()))
}

impl Wrapped {
    /// Checks the model's arguments for the virtual `tool`, renames them, and adds the injected and
    /// fixed ones.
    pub async fn inject<'a>(
        &'a self,
        tool: &'a Tool,
        arguments: &RawValue,
        call: &'a Call,
    ) -> Result<Injected<'a>, CallError> {
        let invalid =
            |reason: String| ErrorKind::InvalidArguments.refused(tool.invalid_arguments(&reason));
        check_supplied(arguments, &self.shown).map_err(|reason| {
            ErrorKind::ForbiddenArgument.refused(tool.invalid_arguments(&reason))
        })?;
        let arguments = tool.input.accept(arguments).map_err(invalid)?;
        let (caller, mut values) = (call.caller.identity().map(Arc::as_ref), Map::new());
        for (name, injection) in &self.config.inject {
            let value = match injection {
                Injection::Resolver(resolver) => {
                    let deadline = call.catalog.config.limits.call_timeout.0;
                    let value = call
                        .pipeline
                        .hooks
                        .resolve(resolver, caller, deadline)
                        .await;
                    let secrets = (value.iter())
                        .flat_map(|value| [name, resolver].map(|name| rule::in_json(name, value)));
                    call.hide(secrets.flatten());
                    value
                }
                other => resolve(&self.config, other, caller),
            };
            let value = value.filter(|value| !is_blank(value)).ok_or_else(|| {
                let missing = describe(injection, caller.is_some());
                ErrorKind::MissingIdentity.refused(format!(
                    "`{}` is refused: the server lacks {missing}.",
                    tool.spec.name
                ))
            })?;
            values.insert(name.clone(), value);
        }
        let arguments = raw_arguments(&self.config, &arguments, &values).map_err(invalid)?;
        Ok(Injected {
            arguments,
            values,
            tool,
            config: &self.config,
            environment: &call.catalog.config.environment,
        })
    }
}

impl Injected<'_> {
    /// Adds to `mask` what the backend's errors must not give away: raw names and injected values.
    pub fn mask(&self, mask: Mask) -> Mask {
        // An environment variable's value is not caller data, so it is hidden only if it is a
        // secret.
        let of_caller = (self.values.iter())
            .filter(|(name, _)| !matches!(self.config.inject[*name], Injection::Variable(_)))
            .map(|(_, value)| value);
        let mask = hide_values(
            mask.hiding(self.config.secrets(self.environment)),
            of_caller,
        );
        hide_names(mask, &self.tool.raw_name, &self.tool.spec.name, self.config)
    }
}

fn describe(injection: &Injection, has_identity: bool) -> &'static str {
    match injection {
        Injection::Variable(_) | Injection::Resolver(_) => "a value that it supplies itself",
        _ if !has_identity => "the caller's identity, which takes `[auth]` in zmcp.toml",
        Injection::CallerTenant => "the caller's tenant",
        _ => "a claim of the caller's identity",
    }
}

/// Makes `mask` show the virtual tool's names instead of the raw ones.
fn hide_names(mask: Mask, raw_name: &str, name: &str, table: &VirtualTool) -> Mask {
    let mask = mask
        .renaming(raw_name, name)
        .renaming(&table.from.tool, name)
        .hiding(table.protected());
    (table.rename.iter()).fold(mask, |mask, (shown, raw)| mask.renaming(raw, shown))
}

/// Makes `mask` hide the strings and numbers in these values.
fn hide_values<'a>(mask: Mask, values: impl IntoIterator<Item = &'a Value>) -> Mask {
    values.into_iter().fold(mask, |mask, value| match value {
        Value::Array(items) => hide_values(mask, items),
        Value::Object(members) => hide_values(mask, members.values()),
        Value::String(_) | Value::Number(_) => mask.hiding([plain(value)]),
        Value::Bool(_) | Value::Null => mask,
    })
}
