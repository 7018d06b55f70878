//! Mends the slips that clients make in arguments, where the meaning is beyond doubt.

use std::collections::HashMap;

use indexmap::IndexMap;
use jsonschema::{
    JsonTypeSet, ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
    json::SerdeJson,
    paths::LocationSegment,
};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use zmcp_plugin_api::__private::is_nullable;

use super::Schema;

/// What to change in a value, by member name or index.
#[derive(Default)]
struct Edits {
    remove: bool,
    replacement: Option<Box<RawValue>>,
    /// The members to add.
    nulls: Vec<String>,
    within: HashMap<String, Edits>,
}

/// Removes each property that is `null` where its schema does not allow that: clients send `null`
/// for what they leave out. Adds `null` for a required property that allows it, since that is
/// listed as optional. Unquotes each string that the schema forbids and that holds JSON of a type
/// that it wants. `None` where there is nothing to mend.
pub fn repair(schema: &Schema, json: &RawValue, value: &Value) -> Option<Box<RawValue>> {
    let mut edits = Edits::default();
    schema
        .validator
        .iter_errors(value)
        .for_each(|error| edits.note(&error, &schema.source));
    (!edits.within.is_empty() || !edits.nulls.is_empty()).then(|| edits.apply(json).ok())?
}

impl Edits {
    fn note(&mut self, error: &ValidationError, schema: &Value) {
        if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
            context
                .iter()
                .flatten()
                .for_each(|error| self.note(error, schema));
        }
        if error.instance().is_null() && is_declared_property(error) {
            self.at(error).remove = true;
        } else if let Some(unquoted) = unquoted(error) {
            self.at(error).replacement = Some(unquoted);
        } else if let Some(name) = missing_null(error, schema) {
            self.at(error).nulls.push(name.to_owned());
        }
    }

    fn at(&mut self, error: &ValidationError) -> &mut Self {
        error.instance_path().into_iter().fold(self, |edits, step| {
            edits.within.entry(step.to_string()).or_default()
        })
    }

    /// Works on the text, so that what is not edited keeps every digit.
    fn apply(&self, json: &RawValue) -> serde_json::Result<Box<RawValue>> {
        if let Some(replacement) = &self.replacement {
            return Ok(replacement.clone());
        }
        let edit = |key: &str, json: &RawValue| match self.within.get(key) {
            Some(edits) => (!edits.remove).then(|| edits.apply(json)),
            None => Some(Ok(json.to_owned())),
        };
        if json.get().starts_with('[') {
            let items = serde_json::from_str::<Vec<&RawValue>>(json.get())?
                .into_iter()
                .enumerate();
            to_raw_value(
                &items
                    .filter_map(|(index, item)| edit(&index.to_string(), item))
                    .collect::<Result<Vec<_>, _>>()?,
            )
        } else {
            let members =
                serde_json::from_str::<IndexMap<String, &RawValue>>(json.get())?.into_iter();
            let members = members
                .filter_map(|(key, value)| Some(edit(&key, value)?.map(|value| (key, value))));
            let nulls = self
                .nulls
                .iter()
                .map(|key| Ok((key.clone(), RawValue::NULL.to_owned())));
            to_raw_value(
                &members
                    .chain(nulls)
                    .collect::<Result<IndexMap<_, _>, _>>()?,
            )
        }
    }
}

/// `"007"` is not JSON, so it stays as it is.
fn unquoted(error: &ValidationError) -> Option<Box<RawValue>> {
    let text = error.instance().as_str()?;
    let value = serde_json::from_str::<Value>(text)
        .ok()
        .filter(|value| !value.is_string() && !value.is_null())?;
    let is_wanted = match error.kind() {
        Kind::Type {
            kind: TypeKind::Single(wanted),
        } => JsonTypeSet::from(*wanted).contains_value_type::<SerdeJson>(&&value),
        Kind::Type {
            kind: TypeKind::Multiple(wanted),
        } => wanted.contains_value_type::<SerdeJson>(&&value),
        Kind::Enum { options } => options.as_array()?.contains(&value),
        Kind::Constant { expected_value } => **expected_value == value,
        _ => false,
    };
    (is_wanted && super::check_exact(text).is_ok())
        .then(|| RawValue::from_string(text.trim().to_owned()).ok())?
}

fn missing_null<'a>(error: &'a ValidationError, schema: &Value) -> Option<&'a str> {
    let Kind::Required { property } = error.kind() else {
        return None;
    };
    let object = schema.pointer(error.schema_path().as_str().strip_suffix("/required")?)?;
    property
        .as_str()
        .filter(|name| is_nullable(&object["properties"][name]))
}

/// A `null` in a list or a map is data, and removing it would lose something.
fn is_declared_property(error: &ValidationError) -> bool {
    let Some(LocationSegment::Property(name)) = error.instance_path().into_iter().last() else {
        return false;
    };
    let steps: Vec<String> = error
        .evaluation_path()
        .into_iter()
        .map(|step| step.to_string())
        .collect();
    steps
        .windows(2)
        .any(|pair| pair[0] == "properties" && pair[1] == name)
}
