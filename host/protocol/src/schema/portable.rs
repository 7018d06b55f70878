//! Rewrites schemas for listing to clients. Only what is known to break a client is changed, and
//! calls are still checked against the original.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use zmcp_plugin_api::__private::{without_private_formats, without_type_lists};

use super::walk::{self, BRANCHING, Parts};

/// The properties of an object, and which of them it requires.
#[derive(Default)]
struct Members {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

pub fn input(schema: &Value) -> Value {
    super::explicit::explicit(without_type_lists(without_private_formats(schema.clone())))
}

/// Returns the output schema to list. Clients validate results against it, so it must allow
/// everything that the original does.
pub fn output(schema: &Value) -> Value {
    without_private_formats(schema.clone())
}

/// Returns the `allOf`, `anyOf` or `oneOf` keyword at the schema's root, if there is one. Model APIs
/// refuse such a schema, and clients of the older revisions pass it on or drop its tool.
pub fn root_branching(schema: &Value) -> Option<&'static str> {
    BRANCHING
        .into_iter()
        .find(|keyword| schema.get(keyword).is_some())
}

/// Returns the schema's top-level `properties`.
pub fn properties(schema: &Value) -> &Map<String, Value> {
    static NONE: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
    schema["properties"].as_object().unwrap_or(&NONE)
}

pub fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// Merges top-level branches into one object schema that allows everything they allow. If the
/// branches require different properties, the description says so.
pub fn flattened(schema: &Value) -> Value {
    if root_branching(schema).is_some() {
        merged(schema)
    } else {
        schema.clone()
    }
}

/// Like [`flattened`], but also merges in the properties behind a top-level `$ref`.
pub fn merged(schema: &Value) -> Value {
    let mut flat = schema.clone();
    let Some(keywords) = flat.as_object_mut() else {
        return flat;
    };
    let mut notes: Vec<String> = schema["description"]
        .as_str()
        .map(str::to_owned)
        .into_iter()
        .collect();
    let Members {
        properties,
        required,
    } = members(&Parts::of(schema, schema), &mut notes);
    keywords.extend([
        ("properties".to_owned(), properties.into()),
        ("required".to_owned(), required.into()),
    ]);
    if !notes.is_empty() {
        keywords.insert("description".to_owned(), notes.join(" ").into());
    }
    // Remove the branches from the root. If a `$ref` points into them, move them to `$defs`.
    let mut referred = Vec::new();
    walk::visit_references(&mut flat, |reference| {
        for keyword in BRANCHING {
            if let Some(rest) = reference.strip_prefix(&format!("#/{keyword}/")) {
                *reference = format!("#/$defs/{keyword}/{keyword}/{rest}");
                referred.push(keyword);
            }
        }
    });
    for keyword in BRANCHING {
        let branches = flat
            .as_object_mut()
            .and_then(|all| all.shift_remove(keyword));
        if let Some(branches) = branches.filter(|_| referred.contains(&keyword)) {
            flat["$defs"][keyword] = json!({ keyword: branches });
        }
    }
    flat
}

/// Gathers the properties of all the parts. A rule that the result cannot express goes into `notes`.
fn members(parts: &Parts, notes: &mut Vec<String>) -> Members {
    let mut whole = Members {
        properties: properties(parts.schema).clone(),
        required: parts.schema["required"]
            .as_array()
            .cloned()
            .unwrap_or_default(),
    };
    for part in &parts.all_of {
        whole.add(members(part, notes));
    }
    for alternatives in &parts.alternatives {
        let branches: Vec<Members> = alternatives
            .iter()
            .map(|branch| members(branch, notes))
            .collect();
        if branches
            .iter()
            .any(|branch| branch.required != branches[0].required)
        {
            let choices: Vec<String> = branches
                .iter()
                .map(|branch| json!(branch.required).to_string())
                .collect();
            notes.push(format!(
                "Give one of these sets of arguments: {}.",
                choices.join(", ")
            ));
        }
        whole.add(Members::any_of(&branches));
    }
    whole
}

impl Members {
    fn add(&mut self, other: Self) {
        for (name, schema) in other.properties {
            self.properties.entry(name).or_insert(schema);
        }
        let new: Vec<Value> = other
            .required
            .into_iter()
            .filter(|name| !self.required.contains(name))
            .collect();
        self.required.extend(new);
    }

    fn any_of(branches: &[Self]) -> Self {
        let mut properties = Map::new();
        for name in branches.iter().flat_map(|branch| branch.properties.keys()) {
            properties.entry(name).or_insert_with(|| {
                either(
                    branches
                        .iter()
                        .filter_map(|branch| branch.properties.get(name)),
                )
            });
        }
        let first = branches
            .first()
            .into_iter()
            .flat_map(|first| &first.required);
        Self {
            properties,
            required: first
                .filter(|name| branches.iter().all(|branch| branch.required.contains(name)))
                .cloned()
                .collect(),
        }
    }
}

fn either<'a>(schemas: impl Iterator<Item = &'a Value>) -> Value {
    let mut distinct: Vec<&Value> = Vec::new();
    schemas.for_each(|schema| distinct.extend((!distinct.contains(&schema)).then_some(schema)));
    match (
        distinct.as_slice(),
        distinct
            .iter()
            .map(|schema| schema["const"].as_str())
            .collect::<Option<Vec<_>>>(),
    ) {
        ([only], _) => Value::clone(only),
        (_, Some(tags)) => json!({ "type": "string", "enum": tags }),
        (several, None) => json!({ "anyOf": several }),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    #[test]
    fn a_required_list_of_types_with_null_becomes_branches_that_keep_their_keywords() {
        let with = |tags| json!({ "type": "object", "properties": { "tags": tags }, "required": ["tags"] });
        let items = json!({ "type": "string" });
        assert_eq!(
            input(&with(
                json!({ "description": "d", "type": ["array", "null"], "items": items })
            )),
            with(
                json!({ "description": "d", "anyOf": [{ "type": "array", "items": items }, { "type": "null" }] })
            )
        );
    }

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn the_flat_form_allows_what_the_original_does(
            keyword in select(&BRANCHING),
            branches in vec((select(&["a", "b"]), select(&["string", "integer"]), any::<bool>()), 1..4),
            (name, value) in (select(&["a", "b"]), select(vec![json!(1), json!("x")])),
        ) {
            let branch = |&(name, kind, is_required): &(&str, &str, bool)| {
                json!({ "properties": { name: { "type": kind } }, "required": if is_required { vec![name] } else { vec![] }, "additionalProperties": false })
            };
            let mut schema = json!({ "type": "object", "$defs": { "first": branch(&branches[0]) } });
            schema[keyword] = [json!({ "$ref": "#/$defs/first" })].into_iter().chain(branches[1..].iter().map(branch)).collect();
            let (flat, arguments) = (flattened(&schema), json!({ name: value }));
            prop_assert_eq!(root_branching(&flat), None);
            prop_assert!(flat["properties"].get(branches[0].0).is_some());
            prop_assert!(jsonschema::is_valid(&flat, &arguments) || !jsonschema::is_valid(&schema, &arguments));
        }
    }
}
