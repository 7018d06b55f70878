//! Derives JSON Schemas from Rust types, in a form that clients accept.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{
        RecursiveTransform, ReplaceBoolSchemas, RestrictFormats, Transform, transform_subschemas,
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Map;

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to it",
    note = "the call's context is taken by reference: `context: &Context`"
)]
pub trait Argument {}
#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Argument for T {}

pub const fn assert_argument<T: Argument>() {}

pub fn of_arguments<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_deserialize();
    let mut schema =
        generate::<T>(settings.with_transform(RecursiveTransform(drop_optional_nulls)));
    // Some clients reject an object schema without `properties`.
    schema
        .ensure_object()
        .entry("properties")
        .or_insert(json!({}));
    schema.to_value()
}

/// Makes a schema reject unknown arguments, so that a misspelt optional argument is an error
/// instead of being treated as absent.
pub fn closed(mut schema: Value) -> Value {
    // A flattened map accepts any name, and a flattened enum declares its names in subschemas.
    if schema.get("additionalProperties").is_none() && schema.get("unevaluatedProperties").is_none()
    {
        let has_branches = ["allOf", "anyOf", "oneOf"]
            .iter()
            .any(|keyword| schema.get(keyword).is_some());
        schema[if has_branches {
            "unevaluatedProperties"
        } else {
            "additionalProperties"
        }] = json!(false);
    }
    schema
}

pub fn requires(schema: &Value, property: &str) -> bool {
    schema["required"]
        .as_array()
        .is_some_and(|required| required.iter().any(|name| name == property))
}

/// Only an object is sent as structured content, so only an object has an output schema.
pub fn of_output<T: JsonSchema>() -> Option<Value> {
    let schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize()).to_value();
    (schema["type"] == "object").then_some(schema)
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Schema {
    let mut boolean_schemas = ReplaceBoolSchemas::default();
    boolean_schemas.skip_additional_properties = true;
    let generator = settings
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(join_documented_variants))
        .with_transform(RecursiveTransform(bound_integers))
        .with_transform(RestrictFormats::default())
        .with_transform(boolean_schemas)
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    // 2020-12 is MCP's default dialect, and the title would only be the Rust type's name.
    schema
        .ensure_object()
        .retain(|key, _| key != "$schema" && key != "title");
    schema
}

/// Adds explicit bounds to 32-bit integers. schemars expresses their range only as a non-standard
/// `format`, which clients do not know.
fn bound_integers(schema: &mut Schema) {
    let (minimum, maximum): (i64, i64) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        Some("uint32") => (0, u32::MAX.into()),
        _ => return,
    };
    let keywords = schema.ensure_object();
    keywords.entry("minimum").or_insert(minimum.into());
    keywords.entry("maximum").or_insert(maximum.into());
}

/// Removes `null` from the types of each optional property. Some clients reject a list of types,
/// and the host treats `null` as an absent property anyway.
fn drop_optional_nulls(schema: &mut Schema) {
    let required = json!({ "required": schema.get("required") });
    let properties = schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    let optional = properties.filter(|(name, _)| !requires(&required, name));
    for keywords in optional.filter_map(|(_, property)| property.as_object_mut()) {
        drop_null(keywords);
    }
}

fn drop_null(keywords: &mut Map) {
    keywords.retain(|keyword, value| keyword != "default" || !value.is_null());
    if let Some(Value::Array(branches)) = keywords.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        if let [Value::Object(only)] = &mut branches[..] {
            let only = std::mem::take(only);
            keywords.shift_remove("anyOf");
            for (keyword, value) in only {
                keywords.entry(keyword).or_insert(value);
            }
        }
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|kind| kind != "null");
        if let [only] = &mut types[..] {
            keywords["type"] = only.take();
        }
    }
}

/// Whether a schema allows `null` in addition to another type.
fn is_nullable(schema: &Value) -> bool {
    let is_null = |branch: &Value| branch == "null" || branch["type"] == "null";
    let mut lists = ["type", "anyOf"]
        .into_iter()
        .filter_map(|keyword| schema[keyword].as_array());
    lists.any(|list| list.iter().any(is_null) && !list.iter().all(is_null))
}

/// Rewrites a schema that was not derived so that every `type` is a single type. A list of types
/// makes Gemini reject the whole request.
///
/// An optional property loses `null`, since it can be omitted instead. A required one keeps `null`
/// as an `anyOf` branch, because `null` may have a meaning there, such as "remove it".
pub fn without_type_lists(schema: Value) -> Value {
    fn convert(schema: &mut Schema) {
        let (has_null, whole) = (is_nullable(schema.as_value()), schema.as_value());
        let required_nullable: Vec<String> =
            (whole["properties"].as_object().into_iter().flatten())
                .filter(|(name, property)| requires(whole, name) && is_nullable(property))
                .map(|(name, _)| name.clone())
                .collect();
        let Some(keywords) = schema.as_object_mut() else {
            return;
        };
        if has_null {
            drop_null(keywords);
        }
        if let Some(Value::Array(types)) = keywords
            .get("type")
            .filter(|_| !keywords.contains_key("anyOf"))
        {
            let branches = types.iter().map(|kind| json!({ "type": kind })).collect();
            keywords.insert("anyOf".to_owned(), branches);
            keywords.shift_remove("type");
        }
        transform_subschemas(&mut convert, schema);
        for name in required_nullable {
            add_null_branch(&mut schema.ensure_object()["properties"][name]);
        }
    }
    transformed(schema, convert)
}

fn add_null_branch(property: &mut Value) {
    let mut inner = property.take();
    *property = (["title", "description", "default", "x-mcp-header"].into_iter())
        .filter_map(|key| Some((key, inner.as_object_mut()?.shift_remove(key)?)))
        .collect();
    property["anyOf"] = json!([inner, { "type": "null" }]);
}

/// Drops non-standard formats such as `uint32`, which make some clients log endless warnings.
pub fn without_private_formats(mut schema: Value) -> Value {
    // The dialect says which formats are standard, and MCP's default is 2020-12.
    let names_dialect = schema.get("$schema").is_some();
    if !names_dialect {
        schema["$schema"] = json!(schemars::consts::meta_schemas::DRAFT2020_12);
    }
    schema = transformed(schema, RestrictFormats::default());
    schema
        .as_object_mut()
        .filter(|_| !names_dialect)
        .map(|keywords| keywords.shift_remove("$schema"));
    schema
}

fn transformed(mut schema: Value, mut transform: impl Transform) -> Value {
    <&mut Schema>::try_from(&mut schema)
        .into_iter()
        .for_each(|schema| transform.transform(schema));
    schema
}

/// Turns a `oneOf` of string constants back into an `enum`, and moves the variants' doc comments
/// into the description. schemars emits `oneOf` if a variant has a doc comment, but elicitation
/// forms and some clients do not accept it.
fn join_documented_variants(schema: &mut Schema) {
    let Some(Value::Array(branches)) = schema.get("oneOf") else {
        return;
    };
    let mut description: Vec<String> = schema
        .get("description")
        .and_then(Value::as_str)
        .map(str::to_owned)
        .into_iter()
        .collect();
    let mut variants = Vec::new();
    for branch in branches {
        match (&branch["const"], &branch["enum"]) {
            (Value::String(name), _) => {
                description.extend(
                    branch["description"]
                        .as_str()
                        .map(|meaning| format!("{name}: {meaning}")),
                );
                variants.push(json!(name));
            }
            (_, Value::Array(names)) if branch["type"] == "string" => {
                variants.extend_from_slice(names)
            }
            _ => return,
        }
    }
    let keywords = schema.ensure_object();
    keywords.shift_remove("oneOf");
    keywords.extend([
        ("type".to_owned(), json!("string")),
        ("enum".to_owned(), json!(variants)),
    ]);
    if !description.is_empty() {
        keywords.insert("description".to_owned(), json!(description.join("\n")));
    }
}
