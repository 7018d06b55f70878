//! `x-mcp-header`: the arguments that an HTTP client repeats in headers.

use serde_json::Value;

use crate::schema::walk;

const KEYWORD: &str = "x-mcp-header";

/// An argument that is repeated in a header.
#[derive(Debug)]
pub struct Mirror {
    /// The header's name, such as `Mcp-Param-Region`.
    pub header: String,
    /// The path of keys from the arguments object to this argument.
    pub path: Vec<String>,
}

impl Mirror {
    /// The error says why clients would drop the tool.
    pub fn find_all(input_schema: &Value) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        collect(input_schema, &[], &mut found)?;
        let mut anywhere = 0;
        walk::visit_all(&mut input_schema.clone(), &[], &mut |keywords| {
            anywhere += usize::from(keywords.get(KEYWORD).is_some_and(Value::is_string));
        });
        if anywhere > found.len() {
            return Err(format!(
                "`{KEYWORD}` may only be on an argument that `properties` alone lead to"
            ));
        }
        Ok(found)
    }
}

fn collect(schema: &Value, parent: &[String], found: &mut Vec<Mirror>) -> Result<(), String> {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let path = [parent, std::slice::from_ref(key)].concat();
        collect(property, &path, found)?;
        let Some(name) = property.get(KEYWORD) else {
            continue;
        };
        let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        let name = name
            .as_str()
            .filter(|name| !name.is_empty() && name.chars().all(is_token));
        let header = format!(
            "Mcp-Param-{}",
            name.ok_or_else(|| format!("the `{KEYWORD}` of `{key}` is not a header's name"))?
        );
        if !["string", "integer", "boolean"]
            .iter()
            .any(|kind| property["type"] == *kind)
        {
            return Err(format!(
                "`{key}` has an `{KEYWORD}`, so it must be a string, an integer or a boolean"
            ));
        }
        if found
            .iter()
            .any(|other| other.header.eq_ignore_ascii_case(&header))
        {
            return Err(format!("two arguments have the header {header}"));
        }
        found.push(Mirror { header, path });
    }
    Ok(())
}
