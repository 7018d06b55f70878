//! Fixes common client mistakes in arguments, if the intended meaning is unambiguous.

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
use zmcp_common::units::Size;

use super::Schema;
use crate::ParseCost;

/// What to change in a value, by member name or index.
#[derive(Default)]
struct Edits {
    remove: bool,
    replacement: Option<Box<RawValue>>,
    within: HashMap<String, Edits>,
}

/// Returns the repaired JSON, or `None` if there is nothing to fix. It never adds anything.
///
/// If the schema rejects a string that holds JSON of an expected type, the string is unquoted:
/// `"7"` becomes `7`. If there is no such string, properties that are `null` against their schema
/// are removed, because clients send `null` for omitted arguments. So is `""`, where the property
/// cannot be a string at all.
pub fn repair(schema: &Schema, json: &RawValue, value: &Value) -> Option<Box<RawValue>> {
    // Unquote first: afterwards the value may match a branch in which the `null` is meaningful.
    let (mut unquotings, mut removals) = (Edits::default(), Edits::default());
    for error in schema.validator.iter_errors(value) {
        collect_edits(&error, &mut unquotings, &mut removals);
    }
    let edits = [unquotings, removals]
        .into_iter()
        .find(|edits| !edits.within.is_empty())?;
    edits
        .apply(json)
        .ok()
        .filter(|repaired| is_small_enough(repaired.get()))
}

/// The memory estimate made when a request arrives does not cover JSON inside its strings.
fn is_small_enough(json: &str) -> bool {
    ParseCost::of(json.as_bytes())
        .fits(Size::mebibytes(64))
        .is_ok()
}

fn collect_edits(error: &ValidationError, unquotings: &mut Edits, removals: &mut Edits) {
    if error.instance().as_str() == Some("") {
        if refuses_every_string(error) && is_declared_property(error) {
            removals.at(error).remove = true;
        }
        return;
    }
    if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
        (context.iter().flatten()).for_each(|error| collect_edits(error, unquotings, removals));
    }
    if error.instance().is_null() && is_declared_property(error) {
        removals.at(error).remove = true;
    } else if let Some(unquoted) = unquoted(error) {
        unquotings.at(error).replacement = Some(unquoted);
    }
}

fn refuses_every_string(error: &ValidationError) -> bool {
    match error.kind() {
        Kind::Type { .. } => true,
        Kind::Enum { options } => !super::walk::one_or_many(options)
            .iter()
            .any(Value::is_string),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            (context.iter()).all(|branch| branch.iter().any(refuses_every_string))
        }
        _ => false,
    }
}

impl Edits {
    fn at(&mut self, error: &ValidationError) -> &mut Self {
        error.instance_path().into_iter().fold(self, |edits, step| {
            edits.within.entry(step.to_string()).or_default()
        })
    }

    /// Applies the edits to the JSON text, so that unedited numbers keep every digit.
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
            to_raw_value(&members.collect::<Result<IndexMap<_, _>, _>>()?)
        }
    }
}

/// Returns the JSON inside a rejected string, if the schema expects that value or its type. `"007"`
/// does not hold valid JSON, so it is left alone.
fn unquoted(error: &ValidationError) -> Option<Box<RawValue>> {
    let text = error
        .instance()
        .as_str()
        .filter(|text| is_small_enough(text))?;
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

/// Whether the error is about a member named in `properties`. A `null` in a list or a map is data,
/// and must not be removed.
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_null_that_one_branch_allows_is_kept_while_a_string_beside_it_is_unquoted() {
        let schema = Schema::compile(&json!({ "type": "object", "anyOf": [
            { "properties": { "owner": { "type": ["string", "null"] }, "id": { "type": "integer" } } },
            { "properties": { "owner": { "type": "string" } }, "required": ["name"] },
        ] }));
        let arguments = serde_json::from_str(r#"{"owner":null,"id":"7"}"#).unwrap();
        assert_eq!(
            schema.unwrap().accept(arguments).unwrap().get(),
            r#"{"owner":null,"id":7}"#
        );
    }
}
