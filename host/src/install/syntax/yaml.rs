//! YAML.

use anyhow::{Context, Result};
use serde_json::Value;
use yaml_edit::{ScalarValue, YamlFile, YamlValue};

use super::{Change, Object};

pub fn read(text: &str) -> Result<Object> {
    // A snippet of the file may hold a key.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    let object: Option<Object> =
        serde_saphyr::from_str_with_options(text, options).context("it is not valid YAML")?;
    Ok(object.unwrap_or_default())
}

pub fn apply(text: &str, Change { within, key, value }: &Change) -> Result<String> {
    let file: YamlFile = text.parse().context("it is not valid YAML")?;
    let document = file.ensure_document();
    let mapping = (within.iter())
        .try_fold(document.as_mapping(), |mapping, key| {
            Some(mapping?.get_mapping(*key))
        })
        .flatten();
    match (mapping, value) {
        (Some(mapping), Some(value)) => mapping.set(*key, to_yaml(value)),
        (Some(mapping), None) => _ = mapping.remove(*key),
        (None, Some(value)) if within.is_empty() => _ = document.set(*key, to_yaml(value)),
        (None, _) => {}
    }
    Ok(file.to_string())
}

fn to_yaml(value: &Value) -> YamlValue {
    match value {
        Value::Array(items) => YamlValue::Sequence(items.iter().map(to_yaml).collect()),
        Value::Object(members) => YamlValue::Mapping(
            (members.iter())
                .map(|(key, value)| (key.clone(), to_yaml(value)))
                .collect(),
        ),
        Value::String(text) => YamlValue::Scalar(ScalarValue::double_quoted(text)),
        other => YamlValue::Scalar(ScalarValue::parse(other.to_string())),
    }
}
