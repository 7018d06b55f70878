//! Makes the API's manifests independent of zmcp's workspace.

use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value, value};

/// Fills in what one of the API's manifests inherits from zmcp's workspace.
pub fn standalone(mut manifest: DocumentMut, workspace: &Item, hash: &str) -> String {
    manifest.remove("lints");
    manifest["lib"].or_insert(Item::Table(Table::new()));
    manifest["lib"]["test"] = value(false);
    manifest["lib"]["doctest"] = value(false);
    for section in ["package", "dependencies"] {
        let entries = manifest[section]
            .as_table_mut()
            .into_iter()
            .flat_map(Table::iter_mut);
        for (key, item) in entries.filter(|(_, item)| item.get("workspace").is_some()) {
            let inherited = &workspace[section][key.get()];
            *item = match (section, inherited.as_str(), item.as_table_like()) {
                ("package", Some(version), _) if key == "version" => {
                    value(format!("{version}+{hash}"))
                }
                ("dependencies", _, Some(own)) => value(merged_dependency(inherited, own)),
                _ => inherited.clone(),
            };
        }
    }
    manifest.to_string()
}

fn merged_dependency(inherited: &Item, own: &dyn TableLike) -> InlineTable {
    let mut merged = match inherited.as_str() {
        Some(version) => InlineTable::from_iter([("version", version)]),
        None => inherited.as_inline_table().cloned().unwrap_or_default(),
    };
    if let Some(path) = merged.get("path").and_then(Value::as_str) {
        merged = InlineTable::from_iter([("path", path.trim_start_matches("plugin-api/"))]);
    }
    for (key, item) in own.iter().filter(|(key, _)| *key != "workspace") {
        match (merged.get_mut(key), item.as_value()) {
            (Some(Value::Array(features)), Some(Value::Array(more))) => {
                features.extend(more.iter().cloned())
            }
            (_, Some(own)) => _ = merged.insert(key, own.clone()),
            _ => {}
        }
    }
    merged.fmt();
    merged
}
