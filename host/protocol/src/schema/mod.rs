//! Tools' JSON Schemas: checking values against them, and reading them for people.

mod explain;
mod explicit;
mod modern;
mod parameter;
pub mod portable;
mod repair;
mod unique_keys;
pub mod walk;

use std::borrow::Cow;

use serde_json::{Value, json, value::RawValue};

use self::unique_keys::WithUniqueKeys;
pub use modern::respelled;
pub use parameter::{Parameter, check_exact, plain};

/// More violations would bury the first, and a huge input can have millions.
const MAX_VIOLATIONS: usize = 10;

/// A compiled schema that describes an object.
pub struct Schema {
    validator: jsonschema::Validator,
    source: Value,
}

impl Schema {
    /// The error is a phrase to append to the schema's name, such as "is not a usable JSON Schema".
    pub fn compile(schema: &Value) -> Result<Self, String> {
        if schema["type"] != "object" {
            return Err("must have \"type\": \"object\"".to_owned());
        }
        let validator = jsonschema::options().offline().build(schema);
        validator
            .map(|validator| Self {
                validator,
                source: schema.clone(),
            })
            .map_err(|error| match error.instance_path().as_str() {
                "" => format!("is not a usable JSON Schema: {error}"),
                place => format!("is not a usable JSON Schema at {place}: {error}"),
            })
    }

    /// Compiles another server's schema. Regex dialects differ on `\w`, `\d` and `\b`, so patterns
    /// that use them are left for that server to check. So are all of them, if one is in a dialect
    /// that cannot be read here.
    pub fn compile_foreign(schema: &Value) -> Result<Self, String> {
        let without_patterns = |is_left: fn(&str) -> bool| {
            let mut lenient = schema.clone();
            // Skip these keywords: loosening a subschema under them can make the whole schema stricter.
            walk::visit_all(&mut lenient, &["not", "if", "oneOf"], &mut |keywords| {
                keywords.retain(|keyword, value| {
                    keyword != "pattern" || !value.as_str().is_some_and(is_left)
                });
            });
            Self::compile(&lenient)
        };
        let is_ambiguous =
            |pattern: &str| ([r"\w", r"\d", r"\b"].iter()).any(|class| pattern.contains(class));
        Ok(Self {
            source: schema.clone(),
            ..without_patterns(is_ambiguous).or_else(|_| without_patterns(|_| true))?
        })
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    /// The error names each part of `json` that is wrong, and what was expected there.
    pub fn check(&self, json: &RawValue) -> Result<(), String> {
        let value = parse(json)?;
        if self.validator.is_valid(&value) {
            Ok(())
        } else {
            Err(self.explain(&value))
        }
    }

    /// Like [`Schema::check`], but first repairs common client mistakes. Returns the arguments to
    /// pass to the tool.
    pub fn accept<'a>(&self, json: &'a RawValue) -> Result<Cow<'a, RawValue>, String> {
        // An unquoted string may itself contain more to repair.
        const MAX_REPAIRS: usize = 5;
        let (mut json, mut repairs) = (Cow::Borrowed(json), 0..MAX_REPAIRS);
        loop {
            let value = parse(&json)?;
            if self.validator.is_valid(&value) {
                return Ok(json);
            }
            let repaired = repairs
                .next()
                .and_then(|_| repair::repair(self, &json, &value));
            json = Cow::Owned(repaired.ok_or_else(|| self.explain(&value))?);
        }
    }

    fn explain(&self, value: &Value) -> String {
        let violations = self.validator.iter_errors(value).take(MAX_VIOLATIONS);
        violations
            .map(|error| explain::violation(&error))
            .collect::<Vec<_>>()
            .join("; ")
    }
}

fn parse(json: &RawValue) -> Result<Value, String> {
    (serde_json::from_str(json.get()).map(|WithUniqueKeys(value)| value))
        .map_err(|error| zmcp_common::text::without_position(&error))
}

/// Replaces the property schemas `true` and `false` with equivalent objects, because MCP before
/// 2026-07-28 does not allow them.
pub fn spell_out_boolean_properties(schema: &mut Value) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties
        .into_iter()
        .flat_map(|properties| properties.values_mut())
    {
        if let Value::Bool(allowed) = property {
            *property = if *allowed {
                json!({})
            } else {
                json!({ "not": {} })
            };
        }
    }
}
