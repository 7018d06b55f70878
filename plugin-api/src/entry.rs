//! What tools, prompts and resources have in common: a spec, and a function that takes arguments.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{Completion, Context, Map, output::Outcome, schema, wire::Reply};

type Function = dyn Fn(&RawValue, &Context) -> Outcome + Send + Sync;

/// The arguments that have a completion function of their own, with it.
pub type Completers = &'static [(&'static str, fn(&Completion) -> Vec<String>)];

pub struct Entry {
    /// What the host calls it by: its name, URI or URI template.
    pub key: String,
    pub spec: Value,
    pub function: Box<Function>,
    /// The schemas of the arguments that arrive as strings.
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
    /// For a tool, whose arguments are JSON.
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

    /// For a prompt or a resource, whose arguments are strings whatever the parameters' types.
    pub fn with_string_arguments<A: DeserializeOwned + 'static>(
        key: &str,
        spec: Map,
        schema: &Value,
        completers: Completers,
        function: fn(A, &Context) -> Outcome,
    ) -> Self {
        let (properties, schema) = (schema["properties"].clone(), schema.clone());
        let function = move |arguments: &RawValue, context: &Context| {
            let typed = parse(arguments).and_then(|strings| parse(&typed(strings, &schema)));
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

    /// An enum suggests its variants, unless the argument has a function of its own.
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

/// Reads `"3"` as a number where the parameter is one.
fn typed(strings: Map, schema: &Value) -> Value {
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

/// `5.0` is an integer to JSON Schema and to some clients, but not to serde. This works on the
/// text, so that other numbers keep every digit.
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
    // Keeping track of the path is slow, so that is done only to explain a failure.
    if let Ok(typed) = A::deserialize(arguments) {
        return Ok(typed);
    }
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let reason = error.inner().to_string();
        // The position is within JSON that the caller never saw.
        let reason = reason
            .rsplit_once(" at line ")
            .map_or(&*reason, |(reason, _)| reason);
        Reply::InvalidArguments(match error.path().iter().next() {
            Some(_) => format!("Invalid argument `{}`: {reason}", error.path()),
            None => format!("Invalid arguments: {reason}"),
        })
    })
}
