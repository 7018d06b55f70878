//! Describes one argument of a tool to a person, and parses the value that they type.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json, value::to_raw_value};

use super::{
    Schema,
    walk::{Parts, one_or_many},
};

#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    pub name: &'a str,
    pub is_required: bool,
    schema: &'a Value,
    root: &'a Value,
}

impl<'a> Parameter<'a> {
    /// The properties of an object's schema, in order.
    pub fn all_of(root: &'a Value) -> Vec<Self> {
        Self {
            name: "",
            is_required: true,
            schema: root,
            root,
        }
        .members()
    }

    pub fn named(name: &'a str, root: &'a Value) -> Self {
        let others = &root["additionalProperties"];
        Self::all_of(root)
            .into_iter()
            .find(|parameter| parameter.name == name)
            .unwrap_or(Self {
                name,
                is_required: false,
                schema: others,
                root,
            })
    }

    pub fn members(&self) -> Vec<Self> {
        let mut members: Vec<Self> = Vec::new();
        for part in self.parts() {
            for (name, schema) in part["properties"].as_object().into_iter().flatten() {
                let is_required = part["required"]
                    .as_array()
                    .is_some_and(|required| required.iter().any(|each| each == name));
                if members.iter().all(|member| member.name != name) {
                    members.push(Self {
                        name,
                        is_required,
                        schema,
                        root: self.root,
                    });
                }
            }
        }
        members
    }

    pub fn items(&self) -> Self {
        Self {
            schema: self.keyword("items").unwrap_or(&Value::Null),
            ..*self
        }
    }

    /// Returns the first value of `keyword` in the schema, following references and branches.
    pub fn keyword(&self, keyword: &str) -> Option<&'a Value> {
        self.parts()
            .into_iter()
            .find_map(|part| part.get(keyword))
            .filter(|value| !value.is_null())
    }

    pub fn description(&self) -> &'a str {
        self.keyword("description")
            .or(self.keyword("title"))
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// Returns the accepted JSON types other than `null`. An empty list means any type.
    pub fn types(&self) -> Vec<&'a str> {
        let stated = self
            .parts()
            .into_iter()
            .flat_map(|part| one_or_many(&part["type"]))
            .filter_map(Value::as_str);
        let mut types: Vec<&str> = stated
            .chain(
                self.choices()
                    .into_iter()
                    .filter(|choice| choice.is_string())
                    .map(|_| "string"),
            )
            .collect();
        types.retain(|&kind| kind != "null");
        types.sort_unstable();
        types.dedup();
        types
    }

    pub fn choices(&self) -> Vec<&'a Value> {
        let choices = self
            .parts()
            .into_iter()
            .flat_map(|part| one_or_many(&part["enum"]).iter().chain(part.get("const")));
        choices.filter(|choice| !choice.is_null()).collect()
    }

    /// Returns the type for display, such as `integer`, `small|large` or `list of string`.
    pub fn kind(&self) -> String {
        let choices: Vec<String> = self.choices().into_iter().map(plain).collect();
        match self.types().as_slice() {
            _ if !choices.is_empty() => choices.join("|"),
            ["array"] if !self.items().types().contains(&"array") => {
                format!("list of {}", self.items().kind())
            }
            [] => "any".to_owned(),
            types => types.join(" or "),
        }
    }

    /// Parses text as the type that the schema expects. The error says what was expected.
    pub fn read(&self, text: &str) -> Result<Value, String> {
        let types = self.types();
        let fits = |value: &Value| {
            let is = |kind| types.is_empty() || types.contains(&kind);
            match value {
                Value::Number(number) => {
                    is("number")
                        || is("integer")
                            && number.as_f64().is_some_and(|number| number.fract() == 0.0)
                }
                Value::Bool(_) => is("boolean"),
                Value::Array(_) => is("array"),
                Value::Object(_) => is("object"),
                Value::Null => !types.contains(&"string"),
                Value::String(_) => false,
            }
        };
        match (
            serde_json::from_str(text).ok().filter(fits),
            text.trim().to_lowercase().as_str(),
        ) {
            (Some(value), _) => check_exact(text).map(|()| value),
            _ if types.is_empty() || types.contains(&"string") => Ok(text.into()),
            (_, "true" | "yes" | "y") if types.contains(&"boolean") => Ok(true.into()),
            (_, "false" | "no" | "n") if types.contains(&"boolean") => Ok(false.into()),
            (_, list)
                if types.contains(&"array")
                    && !list.starts_with('[')
                    && !self.items().types().contains(&"array") =>
            {
                text.split(',')
                    .map(str::trim)
                    .filter(|item| !item.is_empty())
                    .map(|item| self.items().read(item))
                    .collect()
            }
            _ if types.contains(&"object") || types.contains(&"array") => Err(format!(
                "`{}` must be a JSON {}",
                self.name,
                types.join(" or ")
            )),
            _ => Err(format!("`{}` must be of type {}", self.name, self.kind())),
        }
    }

    /// Validates a value. Anything that cannot be checked here is left to the server.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let mut alone = json!({ "type": "object", "properties": { self.name: self.schema } });
        for key in ["$schema", "$defs", "definitions"]
            .into_iter()
            .filter(|key| self.root.get(key).is_some())
        {
            alone[key] = self.root[key].clone();
        }
        match (
            Schema::compile(&alone),
            to_raw_value(&json!({ self.name: value })),
        ) {
            (Ok(schema), Ok(arguments)) => schema.check(&arguments),
            _ => Ok(()),
        }
    }

    /// Returns the parameter's schema, with its `$ref` targets and its branches.
    fn parts(&self) -> Vec<&'a Value> {
        Parts::of(self.schema, self.root).flatten()
    }
}

/// Formats a string without its quotes, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Fails if the JSON text holds a number that would be rounded on its way to the server.
pub fn check_exact(json: &str) -> Result<(), String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("a valid pattern")
    });
    let digits = |number: &str| {
        number
            .split(['e', 'E'])
            .next()
            .unwrap_or_default()
            .replace(['-', '.'], "")
            .trim_matches('0')
            .to_owned()
    };
    let mut numbers = TOKEN
        .find_iter(json)
        .map(|token| token.as_str())
        .filter(|token| !token.starts_with('"'));
    match numbers.find(|written| {
        written
            .parse::<serde_json::Number>()
            .is_ok_and(|sent| digits(&sent.to_string()) != digits(written))
    }) {
        Some(number) => Err(format!(
            "{number} has more digits than can be sent exactly; round it"
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_typed_value_is_read_as_what_it_was(text in "[0-9]+|true|null|\\[1\\]|.*", integer: i64, float: f64) {
            let schema = json!({
                "properties": { "text": { "type": ["string", "null"] }, "number": { "$ref": "#/$defs/number" } },
                "$defs": { "number": { "anyOf": [{ "type": "number" }, { "$ref": "#/$defs/number" }] } },
            });
            prop_assert_eq!(Parameter::named("text", &schema).read(&text), Ok(json!(text)));
            for number in [json!(integer), json!(float)] {
                prop_assert_eq!(Parameter::named("number", &schema).read(&number.to_string()), Ok(number));
            }
        }
    }
}
