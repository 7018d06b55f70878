//! Traverses a JSON Schema's subschemas and `$ref`s. All schema traversal goes through here.
//!
//! It knows which keywords hold schemas. So a `$ref` inside a `default`, or an argument that is
//! named `pattern`, is never taken for a keyword.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

pub const BRANCHING: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The longest chain of references that is followed.
const MAX_DEPTH: usize = 8;

/// The keywords whose value is data.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];

/// The keywords whose value maps names to schemas.
const BY_NAME: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// The keywords whose value is a schema or a list of schemas.
const SUBSCHEMAS: &str = "additionalProperties allOf anyOf contains else if items not oneOf prefixItems \
    propertyNames then unevaluatedItems unevaluatedProperties";

/// Calls `visit` with the keywords of `schema` and of each schema inside it, outermost first. It does
/// not go into the keywords in `skipped`. An unknown keyword may hold schemas, as OpenAPI's
/// `components` does, so it is searched too.
pub fn visit_all(
    schema: &mut Value,
    skipped: &[&str],
    visit: &mut impl FnMut(&mut Map<String, Value>),
) {
    let keywords = match schema {
        Value::Array(items) => {
            return items
                .iter_mut()
                .for_each(|item| visit_all(item, skipped, visit));
        }
        Value::Object(keywords) => keywords,
        _ => return,
    };
    visit(keywords);
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (keyword, _) if DATA.contains(&keyword) || skipped.contains(&keyword) => {}
            (keyword, Value::Object(named)) if BY_NAME.contains(&keyword) => {
                named
                    .values_mut()
                    .for_each(|schema| visit_all(schema, skipped, visit));
            }
            (_, value) => visit_all(value, skipped, visit),
        }
    }
}

/// Like [`visit_all`], but goes only into the keywords that JSON Schema defines. So it suits a
/// change that must not touch what someone else's keyword holds.
pub fn visit_standard(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(keywords) = schema else {
        return;
    };
    visit(keywords);
    for (keyword, value) in keywords {
        let holds_schemas = || SUBSCHEMAS.split_whitespace().any(|own| own == keyword);
        let inner: Vec<&mut Value> = match value {
            Value::Object(named) if BY_NAME.contains(&keyword.as_str()) => {
                named.values_mut().collect()
            }
            _ if !holds_schemas() => continue,
            Value::Array(several) => several.iter_mut().collect(),
            one => vec![one],
        };
        for schema in inner {
            visit_standard(schema, visit);
        }
    }
}

/// Calls `visit` with each `$ref` in a schema, which it may change.
pub fn visit_references(schema: &mut Value, mut visit: impl FnMut(&mut String)) {
    visit_all(schema, &[], &mut |keywords| {
        if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
            visit(reference);
        }
    });
}

/// Finds what a reference such as `#/$defs/Order` points to in `root`.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?)
        .decode_utf8()
        .ok()?;
    root.pointer(&pointer)
}

/// A schema together with the others that apply to the same value: its `$ref` target and branches.
pub struct Parts<'a> {
    pub schema: &'a Value,
    /// The target of its `$ref`, and then its `allOf`.
    pub all_of: Vec<Self>,
    /// Its `anyOf` and its `oneOf`.
    pub alternatives: [Vec<Self>; 2],
}

impl<'a> Parts<'a> {
    pub fn of(schema: &'a Value, root: &'a Value) -> Self {
        // References that branch can multiply, so a small schema could otherwise take hours.
        const MAX_REFERENCES: usize = 10_000;
        Self::expand(schema, root, &mut Vec::new(), &mut (0..MAX_REFERENCES))
    }

    /// `followed` holds the references on the path to this schema, to detect cycles.
    fn expand(
        schema: &'a Value,
        root: &'a Value,
        followed: &mut Vec<&'a str>,
        budget: &mut std::ops::Range<usize>,
    ) -> Self {
        let mut all_of = Vec::new();
        if let Some(reference) = schema["$ref"].as_str()
            && followed.len() < MAX_DEPTH
            && !followed.contains(&reference)
            && let Some(target) = budget.next().and_then(|_| resolve(root, reference))
        {
            followed.push(reference);
            all_of.push(Self::expand(target, root, followed, budget));
            followed.pop();
        }
        let [more, any_of, one_of] = BRANCHING.map(|keyword| {
            let branches = one_or_many(&schema[keyword]).iter();
            branches
                .map(|branch| Self::expand(branch, root, followed, budget))
                .collect::<Vec<_>>()
        });
        all_of.extend(more);
        Self {
            schema,
            all_of,
            alternatives: [any_of, one_of],
        }
    }

    /// Returns all of the schemas, in breadth-first order.
    pub fn flatten(&self) -> Vec<&'a Value> {
        let (mut parts, mut next) = (vec![self], 0);
        while let Some(part) = parts.get(next) {
            parts.extend(part.all_of.iter().chain(part.alternatives.iter().flatten()));
            next += 1;
        }
        let mut seen = std::collections::HashSet::new();
        let schemas = parts.into_iter().map(|part| part.schema);
        schemas
            .filter(|&schema| seen.insert(std::ptr::from_ref(schema)))
            .collect()
    }
}

/// Reads a value that may be written as a list, or as one item by itself.
pub fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(many) => many,
        one => std::slice::from_ref(one),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::schema::portable;

    #[test]
    fn only_real_references_follow_the_branches_that_flattening_moves() {
        let data = json!({ "$ref": "#/anyOf/0" });
        let flat = portable::flattened(&json!({
            "properties": { "default": data, "text": { "default": data, "description": "#/anyOf/0" } },
            "anyOf": [{ "type": "object" }],
        }));
        assert_eq!(
            flat["properties"],
            json!({
                "default": { "$ref": "#/$defs/anyOf/anyOf/0" },
                "text": { "default": data, "description": "#/anyOf/0" },
            })
        );
    }
}
