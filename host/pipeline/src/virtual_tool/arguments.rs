//! Turns the model's arguments into the raw tool's.

use indexmap::IndexMap;
use serde_json::{
    Map, Value,
    value::{RawValue, to_raw_value},
};
use zmcp_config::{Injection, VirtualTool};
use zmcp_protocol::schema::portable;

use crate::Identity;

/// Rejects any argument that is not in the listed schema's `properties`, even if the schema allows
/// additional ones. The error does not quote the argument, since it may be a protected name.
pub fn check_supplied(arguments: &RawValue, listed_schema: &Value) -> Result<(), String> {
    let known = portable::properties(listed_schema);
    if members(arguments)?
        .keys()
        .all(|name| known.contains_key(name))
    {
        return Ok(());
    }
    let names: Vec<String> = known.keys().map(|name| format!("`{name}`")).collect();
    Err(if names.is_empty() {
        "it takes none".to_owned()
    } else {
        format!("it takes only {}", names.join(", "))
    })
}

/// Returns the value to inject, or `None` if there is none. Resolvers are run elsewhere, so they
/// also return `None`.
pub fn resolve(
    tool: &VirtualTool,
    injection: &Injection,
    caller: Option<&Identity>,
) -> Option<Value> {
    match injection {
        Injection::CallerId => Some(caller?.id.clone().into()),
        Injection::CallerTenant => Some(caller?.tenant.clone()?.into()),
        Injection::Claim(name) => claim(&caller?.claims, name).cloned(),
        Injection::Variable(name) => Some(tool.variables.get(name)?.clone().into()),
        Injection::Resolver(_) => None,
    }
}

/// Whether a value is empty. A backend might read such a value as "no filter" and return everyone's
/// data.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(members) => members.values().all(is_blank),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Builds the raw tool's arguments. The model's values are copied as text, so that no number loses
/// a digit.
pub fn raw_arguments(
    tool: &VirtualTool,
    arguments: &RawValue,
    injected: &Map<String, Value>,
) -> Result<Box<RawValue>, String> {
    let json = |error: serde_json::Error| error.to_string();
    let given = members(arguments)?;
    let mut raw: IndexMap<&str, Box<RawValue>> = given
        .iter()
        .map(|(name, &value)| (tool.raw_name(name), value.to_owned()))
        .collect();
    for (name, value) in tool.fixed.iter().chain(injected) {
        raw.insert(name, to_raw_value(value).map_err(json)?);
    }
    to_raw_value(&raw).map_err(json)
}

fn members(arguments: &RawValue) -> Result<IndexMap<String, &RawValue>, String> {
    serde_json::from_str(arguments.get())
        .map_err(|error| zmcp_common::text::without_position(&error))
}

/// Looks up a claim by its exact name, which may contain dots (`https://example.test/org`). Failing
/// that, dots separate nested keys, as in `org.id`.
fn claim<'a>(claims: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| {
        let (outer, inner) = name.split_once('.')?;
        claim(claims.get(outer)?.as_object()?, inner)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn no_spelling_of_a_key_reaches_a_protected_argument(keys in vec(r"status|st\\u0061tus|user(Id|\\u0049d|_id|ID)|orderStatus", 0..4)) {
            let tool: VirtualTool = toml::from_str("from = 'a.b'\nrename.status = 'orderStatus'\ninject.userId = 'caller.id'").unwrap();
            let members: Vec<String> = keys.iter().map(|key| format!("\"{key}\":\"given\"")).collect();
            let arguments = RawValue::from_string(format!("{{{}}}", members.join(","))).unwrap();
            let is_accepted = check_supplied(&arguments, &json!({ "properties": { "status": {} } })).is_ok();
            prop_assert_eq!(is_accepted, keys.iter().all(|key| key.starts_with("st")));
            let raw = raw_arguments(&tool, &arguments, json!({ "userId": "me" }).as_object().unwrap()).unwrap();
            prop_assert_eq!(&serde_json::from_str::<Value>(raw.get()).unwrap()["userId"], "me");
        }
    }
}
