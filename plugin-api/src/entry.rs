//! What tools, prompts and resources have in common: a spec, and a function that takes arguments.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{Completion, Context, Map, output::Outcome, schema, wire::Reply};

type Function = dyn Fn(&RawValue, &Context) -> Outcome + Send + Sync;

/// Pairs of an argument's name and its completion function, for the arguments that have one.
pub type Completers = &'static [(&'static str, fn(&Completion) -> Vec<String>)];

/// One tool, prompt or resource: its spec, and the function that handles its requests.
pub struct Entry {
    /// The name, URI or URI template by which the host refers to this entry.
    pub key: String,
    pub spec: Value,
    pub function: Box<Function>,
    /// The schema of each argument of a prompt or a resource, used to complete enums. It is `null`
    /// for a tool.
    properties: Value,
    completers: Completers,
}

/// The part of a spec that comes from a function's name and doc comment.
pub struct Heading {
    pub name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
}

impl Heading {
    pub(crate) fn into_spec(self) -> Map {
        [
            ("name", self.name),
            ("title", self.title),
            ("description", self.description),
        ]
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(key, text)| (key.to_owned(), text.into()))
        .collect()
    }
}

impl Entry {
    /// Creates the entry for a tool, whose arguments arrive as JSON values.
    pub fn with_json_arguments<A: DeserializeOwned>(
        spec: Value,
        function: impl Fn(A, &Context) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self {
            key: spec["name"].as_str().unwrap_or_default().to_owned(),
            spec,
            function: Box::new(move |arguments, context| {
                let typed = parse(arguments).or_else(|invalid| {
                    parse(
                        &*RawValue::from_string(without_zero_fractions(arguments.get()))
                            .map_err(|_| invalid)?,
                    )
                });
                typed.map_or_else(Ok, |arguments| function(arguments, context))
            }),
            properties: Value::Null,
            completers: &[],
        }
    }

    /// Creates the entry for a prompt or a resource, whose arguments arrive as strings regardless
    /// of the parameters' types.
    pub fn with_string_arguments<A: DeserializeOwned + 'static>(
        key: &str,
        spec: Map,
        schema: &Value,
        completers: Completers,
        function: fn(A, &Context) -> Outcome,
    ) -> Self {
        let (properties, schema) = (schema["properties"].clone(), schema.clone());
        let function = move |arguments: &RawValue, context: &Context| {
            let typed = parse(arguments)
                .and_then(|strings| parse(&convert_string_arguments(strings, &schema)));
            typed.map_or_else(Ok, |arguments| function(arguments, context))
        };
        Self {
            key: key.to_owned(),
            spec: spec.into(),
            function: Box::new(function),
            properties,
            completers,
        }
    }

    /// Suggests values for an argument. This uses the argument's completion function if it has one,
    /// and otherwise the variants of its enum type.
    pub fn complete(&self, arguments: &RawValue) -> Reply {
        let completion: Completion = match parse(arguments) {
            Ok(completion) => completion,
            Err(invalid) => return invalid,
        };
        let name = completion.0.argument.as_str();
        Reply::Suggestions(
            match self
                .completers
                .iter()
                .find(|(argument, _)| *argument == name)
            {
                Some((_, complete)) => complete(&completion),
                None => completion.among(
                    Vec::<&str>::deserialize(&self.properties[name]["enum"]).unwrap_or_default(),
                ),
            },
        )
    }
}

/// Parses string arguments into the JSON types that `schema` expects. For example, `"3"` becomes
/// `3` if the parameter is a number.
fn convert_string_arguments(strings: Map, schema: &Value) -> Value {
    // Clients send an empty string for a field that the user left blank.
    let given = strings
        .into_iter()
        .filter(|(name, value)| value != "" || schema::requires(schema, name));
    let typed = given.map(|(name, value)| {
        let is_text = schema["properties"][&name]
            .get("type")
            .is_none_or(|kind| kind == "string");
        let parsed = value
            .as_str()
            .filter(|_| !is_text)
            .and_then(|text| serde_json::from_str(text).ok());
        (name, parsed.unwrap_or(value))
    });
    Value::Object(typed.collect())
}

/// Rewrites numbers such as `5.0` as `5`. JSON Schema and some clients treat `5.0` as an integer,
/// but serde does not. This edits the JSON text without parsing it, so that other numbers keep
/// every digit.
fn without_zero_fractions(json: &str) -> String {
    let (mut result, mut in_string, mut rest) = (String::new(), false, json.chars());
    while let Some(c) = rest.next() {
        let after_zeros = || rest.as_str().trim_start_matches('0');
        if c == '.'
            && !in_string
            && !after_zeros().starts_with(|next: char| next.is_ascii_alphanumeric())
        {
            rest = after_zeros().chars();
            continue;
        }
        result.push(c);
        match c {
            '\\' => result.extend(rest.next()),
            '"' => in_string = !in_string,
            _ => {}
        }
    }
    result
}

fn parse<'de, A: DeserializeOwned>(
    arguments: impl serde::Deserializer<'de> + Copy,
) -> Result<A, Reply> {
    // Tracking the path to each field is slow, so do it only in a second pass, to explain a
    // failure.
    if let Ok(typed) = A::deserialize(arguments) {
        return Ok(typed);
    }
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let reason = error.inner().to_string();
        // Drop the line and column: they refer to JSON text that the caller never saw.
        let reason = reason
            .rsplit_once(" at line ")
            .map_or(&*reason, |(reason, _)| reason);
        Reply::InvalidArguments(match error.path().iter().next() {
            Some(_) => format!("Invalid argument `{}`: {reason}", error.path()),
            None => format!("Invalid arguments: {reason}"),
        })
    })
}
