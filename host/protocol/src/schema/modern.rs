//! Respells a schema as JSON Schema 2020-12. It covers older drafts, OpenAPI 3.0, and those mistakes
//! whose meaning is plain.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::walk;

type Keywords = Map<String, Value>;

const NUMERIC: [&str; 11] = [
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
];

/// The other keywords that generators write as `null` when they have no value.
const NEVER_NULL: &str = "$defs additionalProperties allOf anyOf definitions description enum examples \
    format items oneOf pattern properties required title type";

pub fn respelled(schema: &Value) -> Value {
    let mut schema = schema.clone();
    let dialect = schema["$schema"].as_str().unwrap_or_default();
    // 2019-09's recursive references have no simple equivalent.
    if dialect.contains("2019-09") && schema.to_string().contains("$recursive") {
        return schema;
    }
    let is_older = dialect.contains("json-schema.org") && !dialect.contains("2020-12");
    rename_definitions(&mut schema);
    walk::visit_standard(&mut schema, &mut |keywords| {
        if is_older {
            keywords.shift_remove("$schema");
        }
        correct_value_types(keywords);
        spell_types(keywords);
        spell_bounds(keywords);
        spell_required(keywords);
        spell_tuple(keywords);
        spell_dependencies(keywords);
        spell_anchor(keywords);
    });
    schema
}

fn rename_definitions(schema: &mut Value) {
    static TUPLE_ITEM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"/items(/[0-9]+(?:/|$))").expect("a valid pattern"));
    let moved = (schema.as_object_mut())
        .filter(|root| !root.contains_key("$defs"))
        .and_then(|root| root.shift_remove("definitions"));
    let has_moved = moved.map(|moved| schema["$defs"] = moved).is_some();
    walk::visit_references(schema, |reference| {
        if has_moved {
            *reference = reference.replacen("#/definitions/", "#/$defs/", 1);
        }
        *reference = (TUPLE_ITEM.replace_all(reference, "/prefixItems$1")).into_owned();
    });
}

fn correct_value_types(keywords: &mut Keywords) {
    let is_never_null =
        |key: &str| NUMERIC.contains(&key) || NEVER_NULL.split_whitespace().any(|own| own == key);
    keywords.retain(|key, value| !value.is_null() || !is_never_null(key));
    let as_schema = |value: &mut Value| {
        if value.as_str().and_then(standard_type).is_some() {
            *value = json!({ "type": value.take() });
        } else if value.as_array().is_some_and(Vec::is_empty) {
            *value = json!({});
        }
    };
    for (key, value) in keywords {
        match (key.as_str(), &mut *value) {
            (key, Value::String(text)) if NUMERIC.contains(&key) => {
                if let Ok(number) = text.parse() {
                    *value = Value::Number(number);
                }
            }
            // PHP writes an empty map as a list.
            ("properties" | "items", Value::Array(_)) | ("items", _) => as_schema(value),
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(as_schema)
            }
            ("examples", example) if !example.is_array() => *value = json!([value.take()]),
            _ => {}
        }
    }
}

fn standard_type(name: &str) -> Option<&'static str> {
    Some(match name.to_ascii_lowercase().as_str() {
        "string" | "str" => "string",
        "integer" | "int" | "long" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" => "array",
        "object" | "dict" => "object",
        "null" => "null",
        _ => return None,
    })
}

fn spell_types(keywords: &mut Keywords) {
    let is_nullable = keywords.get("nullable") == Some(&Value::Bool(true));
    let Some(written) = keywords.get("type") else {
        return;
    };
    if written == "any" {
        keywords.shift_remove("type");
        return;
    }
    let (mut types, is_list) = (Vec::new(), written.is_array());
    let null = is_nullable.then_some(json!("null"));
    for name in walk::one_or_many(written).iter().chain(&null) {
        let name =
            (name.as_str().and_then(standard_type)).map_or_else(|| name.clone(), Value::from);
        if !types.contains(&name) {
            types.push(name);
        }
    }
    keywords["type"] = match types.as_slice() {
        [only] if !is_list => only.clone(),
        _ => types.into(),
    };
    keywords.retain(|key, value| key != "nullable" || !value.is_boolean());
}

/// In draft 4 and OpenAPI 3.0, `exclusiveMinimum` is a flag that applies to `minimum`.
fn spell_bounds(keywords: &mut Keywords) {
    for (exclusive, inclusive) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if let Some(&Value::Bool(is_exclusive)) = keywords.get(exclusive) {
            keywords.shift_remove(exclusive);
            if is_exclusive && let Some(bound) = keywords.shift_remove(inclusive) {
                keywords.insert(exclusive.to_owned(), bound);
            }
        }
    }
}

/// In draft 3, `required` is a flag on the property itself.
fn spell_required(keywords: &mut Keywords) {
    keywords.retain(|key, value| key != "required" || !value.is_boolean());
    let mut written = walk::one_or_many(keywords.get("required").unwrap_or(&Value::Null)).to_vec();
    let properties = keywords.get("properties").and_then(Value::as_object);
    let flagged = (properties.into_iter().flatten()).filter(|(_, each)| each["required"] == true);
    written.extend(flagged.map(|(name, _)| json!(name)));
    let mut seen = std::collections::HashSet::new();
    written.retain(|name| seen.insert(name.to_string()));
    if !written.is_empty() {
        keywords.insert("required".to_owned(), written.into());
    }
}

fn spell_tuple(keywords: &mut Keywords) {
    if keywords.get("items").is_some_and(Value::is_array) {
        let [positions, rest] = ["items", "additionalItems"].map(|key| keywords.shift_remove(key));
        keywords.extend(positions.map(|positions| ("prefixItems".to_owned(), positions)));
        keywords.extend(rest.map(|rest| ("items".to_owned(), rest)));
    }
}

fn spell_dependencies(keywords: &mut Keywords) {
    let Some(Value::Object(dependencies)) = keywords.get("dependencies").cloned() else {
        return;
    };
    keywords.shift_remove("dependencies");
    for (name, dependency) in dependencies {
        let key = if dependency.is_array() {
            "dependentRequired"
        } else {
            "dependentSchemas"
        };
        if let Value::Object(all) = keywords.entry(key).or_insert(json!({})) {
            all.insert(name, dependency);
        }
    }
}

fn spell_anchor(keywords: &mut Keywords) {
    for key in ["$id", "id"] {
        let fragment = keywords
            .get(key)
            .and_then(|id| id.as_str()?.strip_prefix('#'));
        if let Some(fragment) = fragment.map(str::to_owned) {
            keywords.shift_remove(key);
            // Some generators put the schema's own path here, which is no anchor.
            if !fragment.is_empty() && !fragment.contains('/') {
                keywords.insert("$anchor".to_owned(), fragment.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::schema::Schema;

    #[test]
    fn old_and_sloppy_spellings_become_usable_ones() {
        let cases = json!([
            [{ "minimum": 0, "exclusiveMinimum": true }, { "exclusiveMinimum": 0 }],
            [{ "maximum": "9", "exclusiveMaximum": false }, { "maximum": 9 }],
            [{ "type": "int", "nullable": true }, { "type": ["integer", "null"] }],
            [{ "type": "STRING", "description": null, "examples": "a" }, { "type": "string", "examples": ["a"] }],
            [{ "type": "any", "$id": "#/properties/a" }, {}],
            [{ "items": [{}], "additionalItems": false }, { "prefixItems": [{}], "items": false }],
            [{ "items": "string" }, { "items": { "type": "string" } }],
            [{ "properties": [] }, { "properties": {} }],
            [{ "properties": { "b": { "required": true } } }, { "properties": { "b": {} }, "required": ["b"] }],
            [{ "dependencies": { "b": ["c"], "c": {} } }, { "dependentRequired": { "b": ["c"] }, "dependentSchemas": { "c": {} } }],
            [{ "default": { "type": "int" }, "x-own": { "type": "int" } }, { "default": { "type": "int" }, "x-own": { "type": "int" } }],
        ]);
        for case in cases.as_array().unwrap() {
            let schema = respelled(&json!({ "type": "object", "properties": { "a": case[0] } }));
            assert_eq!(schema["properties"]["a"], case[1]);
            assert!(Schema::compile(&schema).is_ok(), "{schema}");
        }
    }

    fn schemas() -> impl Strategy<Value = Value> {
        let words = "type items required properties definitions dependencies exclusiveMinimum minimum nullable \
            $id $ref $schema int 1 #a";
        let word = || proptest::sample::select(words.split_whitespace().collect::<Vec<_>>());
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            word().prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 40, 5, move |inner| {
            prop_oneof![
                proptest::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                proptest::collection::vec((word(), inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn any_json_can_be_respelled_and_listed(schema in schemas()) {
            let schema = respelled(&json!({ "type": "object", "properties": { "a": schema } }));
            prop_assert!(crate::schema::portable::input(&schema)["properties"].get("a").is_some());
        }
    }
}
