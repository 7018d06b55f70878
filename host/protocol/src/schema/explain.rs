//! Describes a schema violation so that a model can correct its call. It never repeats the value,
//! which may be huge or private.

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind, paths::LocationSegment};
use zmcp_common::text::excerpt;

pub fn violation(error: &ValidationError) -> String {
    let place = place(error);
    let member = |name: &str| {
        if place.is_empty() {
            format!("`{name}`")
        } else {
            format!("`{place}.{name}`")
        }
    };
    let sentence = match error.kind() {
        Kind::Required { property } => format!(
            "{} is required",
            member(property.as_str().unwrap_or_default())
        ),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let names: Vec<String> = unexpected
                .iter()
                .take(10)
                .map(|name| member(name))
                .collect();
            format!(
                "{} {} not in the schema",
                names.join(", "),
                if names.len() == 1 { "is" } else { "are" }
            )
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => alternatives(error, context),
        _ if place.is_empty() => error.masked_with("the object").to_string(),
        // The library's own message lists only the first few.
        Kind::Enum { options } => format!("`{place}` must be one of {options}"),
        Kind::Constant { expected_value } => format!("`{place}` must be {expected_value}"),
        _ => error.masked_with(format!("`{place}`")).to_string(),
    };
    excerpt(&sentence, 1000).into_owned()
}

/// Says what each branch of an `anyOf` or `oneOf` expected.
fn alternatives(error: &ValidationError, branches: &[Vec<ValidationError>]) -> String {
    // A branch with another tag (`const`) or type is rarely the intended one, so it ranks lower.
    let is_tag = |each: &&ValidationError| matches!(each.kind(), Kind::Constant { .. });
    let distance = |each: &ValidationError| match each.kind() {
        Kind::Type { .. } if each.instance_path() == error.instance_path() => 2,
        Kind::Constant { .. } => 1,
        _ => 0,
    };
    let branch_errors = || {
        branches
            .iter()
            .filter_map(|errors| errors.iter().find(is_tag).or(errors.first()))
    };
    let least = branch_errors().map(distance).min();
    let mut sentences: Vec<String> = branch_errors()
        .filter(|each| Some(distance(each)) == least)
        .map(violation)
        .collect();
    sentences.dedup();
    sentences.join(", or ")
}

/// Returns the path of the invalid value, such as `address.lines[0]`.
fn place(error: &ValidationError) -> String {
    let mut place = String::new();
    for segment in error.instance_path() {
        match segment {
            LocationSegment::Index(index) => place += &format!("[{index}]"),
            LocationSegment::Property(name) if place.is_empty() => place += &name,
            LocationSegment::Property(name) => place += &format!(".{name}"),
        }
    }
    place
}
