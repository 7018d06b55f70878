//! Makes a schema say outright what it implies. The APIs of OpenAI and Gemini refuse a whole request
//! for one schema that leaves these things out.

use serde_json::{Map, Value, json};

use super::walk;

type Keywords = Map<String, Value>;

/// The keywords that apply to only one type of value.
const OF_TYPE: [(&[&str], &str); 4] = [
    (&["string"], "format maxLength minLength pattern"),
    (
        &["integer", "number"],
        "exclusiveMaximum exclusiveMinimum maximum minimum multipleOf",
    ),
    (
        &["array"],
        "contains items maxContains maxItems minContains minItems prefixItems uniqueItems",
    ),
    (
        &["object"],
        "additionalProperties maxProperties minProperties patternProperties properties propertyNames required",
    ),
];

/// The schema must have no lists of types. The result accepts the same values.
pub fn explicit(mut schema: Value) -> Value {
    let mut steps = std::collections::HashSet::new();
    walk::visit_references(&mut schema, |reference| {
        steps.extend(reference.split('/').map(str::to_owned));
    });
    walk::visit_standard(&mut schema, &mut |keywords| {
        move_into_branches(keywords, |keyword| steps.contains(keyword));
        add_implied(keywords);
    });
    schema
}

/// Where `anyOf` only lists types, moves each keyword to the type that it applies to. One that a
/// reference may lead through is copied instead.
fn move_into_branches(keywords: &mut Keywords, is_referred_to: impl Fn(&str) -> bool) {
    let is_bare_type = |branch: &Value| {
        branch["type"].is_string() && branch.as_object().is_some_and(|all| all.len() == 1)
    };
    let branches = keywords.get("anyOf").and_then(Value::as_array);
    let Some(mut branches) = branches
        .filter(|branches| !keywords.contains_key("type") && branches.iter().all(is_bare_type))
        .cloned()
    else {
        return;
    };
    for (types, own_keywords) in OF_TYPE {
        for keyword in own_keywords.split_whitespace() {
            let Some(value) = keywords.get(keyword).cloned() else {
                continue;
            };
            for branch in &mut branches {
                if types.iter().any(|kind| branch["type"] == *kind) {
                    branch[keyword] = value.clone();
                }
            }
            if !is_referred_to(keyword) {
                keywords.shift_remove(keyword);
            }
        }
    }
    keywords["anyOf"] = branches.into();
}

fn add_implied(keywords: &mut Keywords) {
    let choices = keywords.get("enum").and_then(Value::as_array);
    if choices.is_some_and(|all| !all.is_empty() && all.iter().all(Value::is_string))
        && !keywords.contains_key("anyOf")
    {
        keywords.entry("type").or_insert("string".into());
    }
    let lacks = |keyword| !keywords.contains_key(keyword);
    match keywords.get("type").and_then(Value::as_str) {
        Some("array") if lacks("unevaluatedItems") => {
            keywords.entry("items").or_insert(json!({}));
        }
        Some("object") => {
            // Where other schemas also apply, they may be the ones that describe a required name.
            let others = ["$ref", "additionalProperties", "unevaluatedProperties"];
            let is_alone = others.into_iter().chain(walk::BRANCHING).all(lacks);
            let required = keywords.get("required").filter(|_| is_alone).cloned();
            let required = walk::one_or_many(required.as_ref().unwrap_or(&Value::Null));
            if let Value::Object(properties) = keywords.entry("properties").or_insert(json!({})) {
                for name in required.iter().filter_map(Value::as_str) {
                    properties.entry(name).or_insert(json!({}));
                }
            }
        }
        _ => {}
    }
}
