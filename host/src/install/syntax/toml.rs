//! TOML.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, ser::ValueSerializer};

use super::{Change, Object};

pub fn read(text: &str) -> Result<Object> {
    toml::from_str(text).map_err(|error| {
        // The error's own text quotes the line, which may hold a key.
        let before = &text[..error.span().map_or(0, |span| span.start)];
        let line = before.matches('\n').count() + 1;
        anyhow::anyhow!("it is not valid TOML: {} on line {line}", error.message())
    })
}

pub fn apply(text: &str, Change { within, key, value }: &Change) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let parent = (within.iter()).fold(document.as_item_mut(), |item, key| &mut item[key]);
    // The list of servers and each server get a header, as people write them.
    let headers = if parent.is_table() {
        2usize.saturating_sub(within.len())
    } else {
        0
    };
    let table = parent.as_table_like_mut().context("it is not a table")?;
    match value {
        Some(value) => {
            let (item, mut new) = (
                table.entry(key).or_insert(Item::None),
                to_item(value, headers)?,
            );
            // A comment at the end of the line belongs to the value.
            if let (Some(old), Some(new)) = (item.as_value(), new.as_value_mut()) {
                *new.decor_mut() = old.decor().clone();
            }
            *item = new;
        }
        None => _ = table.remove(key),
    }
    let edited = document.to_string();
    // toml_edit ends every line with LF.
    Ok(match text.contains("\r\n") {
        true => edited.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => edited,
    })
}

/// The first `headers` levels of objects become tables with headers, and the others inline tables.
fn to_item(value: &Value, headers: usize) -> Result<Item> {
    let Some(members) = value.as_object().filter(|_| headers > 0) else {
        return Ok(Item::Value(value.serialize(ValueSerializer::new())?));
    };
    let mut table = Table::new();
    table.set_implicit(true);
    for (key, value) in members {
        table.insert(key, to_item(value, headers - 1)?);
    }
    Ok(Item::Table(table))
}
