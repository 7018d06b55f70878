//! JSON, with or without comments.

use anyhow::{Context, Result, bail};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstRootNode},
};
use serde_json::Value;

use super::{Change, Object};

pub fn parse(text: &str, allow_comments: bool, allow_trailing_commas: bool) -> Result<CstRootNode> {
    // Any looser syntax is a typo that no client accepts.
    let options = ParseOptions {
        allow_comments,
        allow_trailing_commas,
        allow_bare_decimal_point_numbers: false,
        allow_extended_string_escapes: false,
        allow_hexadecimal_numbers: false,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        allow_single_quoted_strings: false,
        allow_unary_plus_numbers: false,
    };
    Ok(CstRootNode::parse(text, &options)?)
}

pub fn read(text: &str) -> Result<Object> {
    let root = parse(text, true, true).context("it is not valid JSON")?;
    match root.to_serde_value() {
        None => Ok(Object::new()),
        Some(Value::Object(object)) => Ok(object),
        Some(_) => bail!("it is not a JSON object"),
    }
}

pub fn apply(text: &str, Change { within, key, value }: &Change) -> Result<String> {
    let root = parse(text, true, true)?;
    let object = (within.iter()).fold(root.object_value_or_set(), |object, key| {
        object.object_value_or_set(key)
    });
    match (object.get(key), value) {
        (Some(member), Some(value)) => member.set_value(to_input(value)),
        (Some(member), None) => member.remove(),
        (None, Some(value)) => _ = object.append(key, to_input(value)),
        (None, None) => {}
    }
    Ok(root.to_string())
}

fn to_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_input).collect()),
        Value::Object(members) => CstInputValue::Object(
            (members.iter())
                .map(|(key, value)| (key.clone(), to_input(value)))
                .collect(),
        ),
    }
}
