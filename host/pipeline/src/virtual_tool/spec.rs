//! Checks that a virtual tool matches the raw tool that it wraps, and derives its listed spec.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use serde_json::{Map, Value, json};
use zmcp_common::secrets::Mask;
use zmcp_config::VirtualTool;
use zmcp_protocol::{
    ToolSpec,
    schema::{Parameter, portable, walk},
};

/// `raw_schema` is the raw tool's original input schema. The error describes the mismatch.
pub fn derive_spec(
    name: &str,
    tool: &VirtualTool,
    raw: &ToolSpec,
    raw_schema: &Value,
    mask: &Mask,
) -> Result<ToolSpec, String> {
    let raw_schema = portable::merged(raw_schema);
    let raw_names = portable::properties(&raw_schema);
    if let Some(name) = tool
        .protected()
        .chain(tool.rename.values())
        .find(|name| !raw_names.contains_key(*name))
    {
        return Err(format!(
            "the raw tool has no argument `{name}`; it has {:?}",
            raw_names.keys().collect::<Vec<_>>()
        ));
    }
    for (name, value) in &tool.fixed {
        Parameter::named(name, &raw_schema)
            .check(value)
            .map_err(|reason| format!("in `fixed`, {reason}"))?;
    }
    let input_schema = match &tool.input_schema {
        Some(written) => given_schema(written, tool, &raw_schema)?,
        None => derived_schema(tool, &raw_schema, mask)?,
    };
    let mut hints = raw
        .annotations
        .as_ref()
        .map_or(json!({}), |hints| json!(hints));
    let own_hints = [
        ("readOnlyHint", tool.read_only),
        ("destructiveHint", tool.destructive),
        ("idempotentHint", tool.idempotent),
        ("openWorldHint", tool.open_world),
    ];
    let hints = own_hints.into_iter().filter_map(|(key, own)| {
        Some((key.to_owned(), own.or(hints[key].take().as_bool())?.into()))
    });
    let hints: Map<String, Value> = hints.collect();
    Ok(ToolSpec {
        name: name.to_owned(),
        title: tool.title.clone(),
        description: tool
            .description
            .clone()
            .or_else(|| Some(mask.prose(raw.description.as_ref()?))),
        input_schema,
        output_schema: None,
        annotations: (!hints.is_empty())
            .then(|| serde_json::from_value(hints.into()).ok())
            .flatten(),
        other: Map::new(),
    })
}

fn given_schema(written: &Value, tool: &VirtualTool, raw_schema: &Value) -> Result<Value, String> {
    let flat = portable::merged(written);
    let shown = portable::properties(&flat);
    if let Some(name) = shown
        .keys()
        .find(|name| !portable::properties(raw_schema).contains_key(tool.raw_name(name)))
    {
        return Err(format!(
            "`input_schema` has `{name}`, which the raw tool lacks; add it to `rename`"
        ));
    }
    let given: BTreeSet<&str> = shown
        .keys()
        .map(|name| tool.raw_name(name))
        .chain(tool.protected().map(String::as_str))
        .collect();
    if let Some(name) =
        portable::required(&portable::input(raw_schema)).find(|name| !given.contains(name))
    {
        return Err(format!(
            "the raw tool requires `{name}`; add it to `input_schema`, `inject` or `fixed`"
        ));
    }
    let mut closed = written.clone();
    if portable::root_branching(written).is_none() && written.get("$ref").is_none() {
        closed["additionalProperties"] = false.into();
    }
    Ok(closed)
}

/// Derives the listed schema from the raw schema's properties. Its other rules are omitted, since
/// they may name protected arguments, but they are still checked on the raw call.
fn derived_schema(tool: &VirtualTool, raw_schema: &Value, mask: &Mask) -> Result<Value, String> {
    let shown_name = |raw: &str| {
        tool.rename
            .iter()
            .find(|(_, renamed)| *renamed == raw)
            .map_or(raw, |(shown, _)| shown)
            .to_owned()
    };
    let is_shown = |raw: &str| tool.protected().all(|protected| protected != raw);
    let mut properties = Map::new();
    for (raw, property) in portable::properties(raw_schema)
        .iter()
        .filter(|(raw, _)| is_shown(raw))
    {
        let mut property = property.clone();
        // These keywords often contain the argument's raw name.
        property
            .as_object_mut()
            .into_iter()
            .for_each(|keywords| keywords.retain(|key, _| key != "title" && key != "x-mcp-header"));
        if properties.insert(shown_name(raw), property).is_some() {
            return Err(format!(
                "`rename` gives two arguments the name `{}`",
                shown_name(raw)
            ));
        }
    }
    tool.check_visible(properties.keys())?;
    let required: Vec<String> = portable::required(raw_schema)
        .filter(|raw| is_shown(raw))
        .map(shown_name)
        .collect();
    let mut schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    schema.as_object_mut().into_iter().for_each(|keywords| {
        keywords.extend(
            raw_schema
                .get("$schema")
                .map(|dialect| ("$schema".to_owned(), dialect.clone())),
        )
    });
    copy_definitions(&mut schema, raw_schema);
    let mut refers_to_root = false;
    walk::visit_references(&mut schema, |reference| refers_to_root |= reference == "#");
    if refers_to_root
        && tool
            .protected()
            .chain(tool.rename.values())
            .next()
            .is_some()
    {
        return Err("the raw tool's arguments nest within themselves, where they cannot be mapped; give an `input_schema` without that".to_owned());
    }
    mask.descriptions(&mut schema);
    Ok(schema)
}

/// Copies the referenced definitions into `schema`, under numbered names that reveal nothing.
fn copy_definitions(schema: &mut Value, raw_schema: &Value) {
    let mut references = IndexSet::new();
    renumber(schema, &mut references);
    let mut copied = 0;
    while let Some(reference) = references.get_index(copied) {
        // A dangling reference is left for the schema compiler to reject.
        if let Some(mut definition) = walk::resolve(raw_schema, reference).cloned() {
            definition
                .as_object_mut()
                .map(|keywords| keywords.shift_remove("title"));
            renumber(&mut definition, &mut references);
            schema["$defs"][format!("type{copied}")] = definition;
        }
        copied += 1;
    }
}

/// Points each reference to `#/$defs/typeN`, where N is its position in `references`.
fn renumber(schema: &mut Value, references: &mut IndexSet<String>) {
    walk::visit_references(schema, |reference| {
        if reference.starts_with("#/") {
            let (number, _) = references.insert_full(reference.clone());
            *reference = format!("#/$defs/type{number}");
        }
    });
}
