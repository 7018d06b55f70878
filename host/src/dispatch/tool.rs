//! One round of a tool call: validate, inject, call, and check what comes back.

use std::{borrow::Cow, sync::Arc};

use serde_json::{Map, Value, json, value::RawValue};
use zmcp_plugin_api::wire::{Event, Method};

use super::{Call, Dispatcher, Failure, Fault, Finished, RawCall, Round, Trail, plugin::result_of};
use crate::{
    catalog::{Mapping, Source, Tool},
    config::Injection,
    mask::Mask,
    plugins::Observer,
    protocol::ToolResult,
    secrets::rule,
    virtual_tools,
};

impl Dispatcher {
    pub async fn call_tool(
        &self,
        tool: &Tool,
        arguments: &RawValue,
        trail: &Trail<'_>,
        mut call: Call<'_>,
    ) -> Round<Finished> {
        if tool.mapping.is_none() && matches!(tool.source, Source::Plugin(_)) {
            let round = self.call_raw(tool, tool, arguments, trail, call).await;
            return finish(round);
        }
        // Boxed, so that it does not add its size to every plain call's future.
        Box::pin(async move {
            let (raw, raw_arguments, injected) = match &tool.mapping {
                None => (tool, Cow::Borrowed(arguments), Map::new()),
                Some(mapping) => match self.map(tool, mapping, arguments, &call).await {
                    Ok((arguments, injected)) => (&*mapping.raw, Cow::Owned(arguments), injected),
                    Err(failure) => return finish(Err(failure)),
                },
            };
            let mask = || mask(tool, &injected).quoting(arguments);
            call.observer = call
                .observer
                .map(|observer| masked_observer(observer, mask()));
            finish(
                match self.call_raw(tool, raw, &raw_arguments, trail, call).await {
                    Ok(Round::Done(result)) if result.is_error => Ok(Round::Done(
                        ToolResult::failure(mask().text(&text_of(&result)).into_owned()),
                    )),
                    Err(Failure { fault, message }) => Err(fault.because(mask().text(&message))),
                    round => round,
                },
            )
        })
        .await
    }

    /// Gives the raw tool's arguments, and those of them that were injected.
    async fn map(
        &self,
        tool: &Tool,
        mapping: &Mapping,
        arguments: &RawValue,
        call: &Call<'_>,
    ) -> Result<(Box<RawValue>, Map<String, Value>), Failure> {
        virtual_tools::check_supplied(arguments, &mapping.shown)
            .map_err(|reason| invalid(Fault::ForbiddenArgument, tool, reason))?;
        let arguments = tool
            .input
            .accept(arguments)
            .map_err(|reason| invalid(Fault::InvalidArguments, tool, reason))?;
        let (caller, mut injected) = (call.caller.identity().map(Arc::as_ref), Map::new());
        for (name, injection) in &mapping.config.inject {
            let value = match injection {
                Injection::Resolver(resolver) => {
                    let deadline = call.limits.call_timeout.0;
                    let value = self.hooks.resolve(resolver, caller, deadline).await;
                    let secrets = (value.iter())
                        .flat_map(|value| [name, resolver].map(|name| rule::in_json(name, value)));
                    call.redactor.add(&Arc::new(secrets.flatten().collect()));
                    value
                }
                other => virtual_tools::resolve(other, caller),
            };
            let missing = || {
                Fault::MissingIdentity.because(format!(
                    "`{}` is refused: the server lacks {}.",
                    tool.spec.name,
                    describe(injection, caller.is_some())
                ))
            };
            injected.insert(
                name.clone(),
                value
                    .filter(|value| !virtual_tools::is_blank(value))
                    .ok_or_else(missing)?,
            );
        }
        let raw = virtual_tools::raw_arguments(&mapping.config, &arguments, &injected);
        Ok((
            raw.map_err(|reason| invalid(Fault::InvalidArguments, tool, reason))?,
            injected,
        ))
    }

    /// `raw` is `tool` itself, unless that is a virtual one.
    async fn call_raw(
        &self,
        tool: &Tool,
        raw: &Tool,
        arguments: &RawValue,
        trail: &Trail<'_>,
        call: Call<'_>,
    ) -> Result<Round<ToolResult>, Failure> {
        let arguments = raw
            .input
            .accept(arguments)
            .map_err(|reason| invalid(Fault::InvalidArguments, tool, reason))?;
        if tool.spec.may_overwrite() && self.placeholders.occur_in(&arguments) {
            return Err(invalid(
                Fault::InvalidArguments,
                tool,
                "they have a `[hidden]` that stands for a secret in an earlier result, and saving it would destroy that secret; change the rest without writing that part again, or ask the user to".to_owned(),
            ));
        }
        if !self.hooks.policies.is_empty() {
            let raw_call = RawCall {
                caller: call.caller.identity().map(|identity| (**identity).clone()),
                tool: tool.spec.name.clone(),
                source: raw.source.name().to_owned(),
                raw_tool: raw.own_name.clone(),
                arguments: json!(arguments),
            };
            let permitted = Box::pin(self.hooks.permit(raw_call, call.limits.call_timeout.0)).await;
            permitted.map_err(|reason| {
                Fault::DeniedByPolicy.because(format!("`{}` is refused: {reason}", tool.spec.name))
            })?;
        }
        if !self.audit.is_ready() || !trail.start() {
            return Err(Fault::AuditUnavailable
                .because("The call did not run, because the server cannot write its audit log."));
        }
        let round = match &raw.source {
            Source::Plugin(plugin) => {
                call.make(
                    plugin,
                    (Method::CallTool, &raw.own_name, &arguments),
                    result_of,
                )
                .await?
            }
            Source::Upstream(upstream, schema) => {
                Box::pin(call.relay(upstream, (&raw.own_name, schema), &arguments)).await?
            }
        };
        if let (
            Round::Done(
                result @ ToolResult {
                    is_error: false, ..
                },
            ),
            Some(schema),
        ) = (&round, &raw.output)
        {
            let structured = result
                .structured_content
                .as_deref()
                .ok_or_else(|| "it is not an object".to_owned());
            structured
                .and_then(|structured| schema.check(structured))
                .map_err(|reason| {
                    Fault::InvalidResult.because(format!(
                        "The result of `{}` does not fit its output schema: {reason}.",
                        tool.spec.name
                    ))
                })?;
        }
        Ok(round)
    }
}

fn finish(round: Result<Round<ToolResult>, Failure>) -> Round<Finished> {
    match round {
        Ok(round) => round.map(|result| Finished {
            fault: result.is_error.then_some(Fault::ToolError),
            result,
        }),
        Err(failure) => Round::Done(failure.into()),
    }
}

fn invalid(fault: Fault, tool: &Tool, reason: String) -> Failure {
    fault.because(format!(
        "Invalid arguments for `{}`: {reason}.",
        tool.spec.name
    ))
}

fn describe(injection: &Injection, has_identity: bool) -> &'static str {
    match injection {
        Injection::Variable(_) | Injection::Resolver(_) => "a value that it supplies itself",
        _ if !has_identity => "the caller's identity, which takes `[auth]` in zmcp.toml",
        Injection::CallerTenant => "the caller's tenant",
        _ => "a claim of the caller's identity",
    }
}

/// All that the source's own words must not give away.
fn mask(tool: &Tool, injected: &Map<String, Value>) -> Mask {
    let Some(Mapping { config, .. }) = &tool.mapping else {
        return tool.source.mask();
    };
    // A variable's value is the operator's, so it is hidden only where it is a secret.
    let of_caller = (injected.iter())
        .filter(|(name, _)| !matches!(config.inject[*name], Injection::Variable(_)))
        .map(|(_, value)| value);
    let mask = virtual_tools::hide_values(tool.source.mask().hiding(config.secrets()), of_caller);
    virtual_tools::hide_names(mask, &tool.own_name, &tool.spec.name, config)
}

fn masked_observer(observer: Observer, mask: Mask) -> Observer {
    Arc::new(move |mut event| {
        match &mut event {
            Event::Progress {
                message: Some(message),
                ..
            } => mask.apply(message),
            Event::Log { data, .. } => *data = mask.json(data.take()),
            _ => {}
        }
        observer(event);
    })
}

/// Only text can be masked, so a failure's other blocks are left out.
fn text_of(result: &ToolResult) -> String {
    let blocks: Vec<Value> = result.content.iter().map(|block| json!(block)).collect();
    let texts: Vec<&str> = blocks
        .iter()
        .filter_map(|block| block["text"].as_str())
        .collect();
    if texts.is_empty() {
        "The tool failed, and gave no reason.".to_owned()
    } else {
        texts.join("\n")
    }
}
