//! Gets arguments from a person: written as `KEY=VALUE`, or asked for one by one.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value, json};
use zmcp_protocol::schema::{Parameter, plain};

use super::{Input, InputLine, Interrupted, dim, one_line, print_line, safe};

pub fn parse_assignments(assignments: &[String], schema: &Value) -> Result<Map<String, Value>> {
    let mut arguments = Map::new();
    for assignment in assignments {
        let (key, text) = assignment
            .split_once('=')
            .with_context(|| format!("`{assignment}` is not KEY=VALUE"))?;
        let value = Parameter::named(key, schema)
            .read(text)
            .map_err(|reason| anyhow!(reason))?;
        ensure!(!arguments.contains_key(key), "`{key}` is given twice");
        arguments.insert(key.to_owned(), value);
    }
    Ok(arguments)
}

/// Prompts for the arguments that are missing from `given`: for all of them if `given` is empty,
/// and otherwise only for the required ones.
pub async fn ask_for_arguments(
    input: &Input,
    schema: &Value,
    mut given: Map<String, Value>,
) -> Result<Map<String, Value>> {
    let only_required = !given.is_empty();
    for parameter in Parameter::all_of(schema) {
        if !given.contains_key(parameter.name) && (parameter.is_required || !only_required) {
            given.extend(
                ask(input, parameter)
                    .await?
                    .map(|value| (parameter.name.to_owned(), value)),
            );
        }
    }
    Ok(given)
}

async fn ask(input: &Input, parameter: Parameter<'_>) -> Result<Option<Value>> {
    if !parameter.description().is_empty() {
        print_line(dim(&format!("  {}", one_line(parameter.description()))))?;
    }
    let default = parameter.keyword("default");
    let need = if parameter.is_required {
        "required"
    } else {
        "optional"
    };
    let shown_default = default
        .map(|default| format!(", default {}", plain(default)))
        .unwrap_or_default();
    let prompt = format!(
        "  {}: ",
        one_line(&format!(
            "{} ({}, {need}{shown_default})",
            parameter.name,
            parameter.kind()
        ))
    );
    input.set_completions(
        parameter
            .choices()
            .into_iter()
            .map(|choice| one_line(&plain(choice)))
            .collect(),
    );
    loop {
        let InputLine::Text(text) = input.line(&prompt).await? else {
            return Err(Interrupted.into());
        };
        let read = match (text.as_str(), default) {
            ("", _) if !parameter.is_required => return Ok(None),
            ("", Some(default)) => return Ok(Some(default.clone())),
            ("", None) => Err(format!(
                "`{}` is required; type \"\" for an empty text",
                parameter.name
            )),
            ("\"\"", _) => parameter.read(""),
            (text, _) => parameter.read(text),
        };
        match read.and_then(|value| parameter.check(&value).map(|()| value)) {
            Ok(value) => return Ok(Some(value)),
            Err(reason) => print_line(format!("  {}", one_line(&reason)))?,
        }
    }
}

/// Answers an elicitation. Ctrl-C cancels it.
pub async fn answer_question(input: &Input, params: &Value) -> Result<Value> {
    print_line(format!(
        "The server asks: {}",
        safe(params["message"].as_str().unwrap_or_default())
    ))?;
    let answered = match params["url"].as_str() {
        Some(url) => {
            print_line(format!("  It wants you to open {}", one_line(url)))?;
            let agrees = input.confirm("  Will you open it? [y/N] ").await?;
            return Ok(json!({ "action": if agrees { "accept" } else { "decline" } }));
        }
        None if Parameter::all_of(&params["requestedSchema"]).is_empty() => {
            let agrees = input.confirm("  Do you agree? [y/N] ").await?;
            return Ok(if agrees {
                json!({ "action": "accept", "content": {} })
            } else {
                json!({ "action": "decline" })
            });
        }
        None => ask_for_arguments(input, &params["requestedSchema"], Map::new()).await,
    };
    match answered {
        Ok(mut content) => {
            // The client is responsible for filling in a form's defaults.
            for parameter in Parameter::all_of(&params["requestedSchema"]) {
                parameter
                    .keyword("default")
                    .map(|default| content.entry(parameter.name).or_insert(default.clone()));
            }
            Ok(json!({ "action": "accept", "content": content }))
        }
        Err(error) if error.is::<Interrupted>() => Ok(json!({ "action": "cancel" })),
        Err(error) => Err(error),
    }
}

impl Input {
    /// Anything but a yes is a no.
    pub async fn confirm(&self, prompt: &str) -> Result<bool> {
        let InputLine::Text(text) = self.line(prompt).await? else {
            return Ok(false);
        };
        Ok(["y", "yes"].contains(&text.trim().to_lowercase().as_str()))
    }
}
