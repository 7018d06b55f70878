//! Reads and writes the kinds of value that several tables share.

use std::{borrow::Cow, fmt::Display, path::PathBuf};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};
use url::Url;

/// Writes a list that reads back as the same strings when it is pasted into the config.
pub fn quote_list(items: impl IntoIterator<Item: Display>) -> String {
    let quoted = items
        .into_iter()
        .map(|item| quote(&super::variables::escape(&item.to_string())));
    format!("[{}]", quoted.collect::<Vec<_>>().join(", "))
}

pub fn quote_key(key: &str) -> String {
    if key
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    {
        key.to_owned()
    } else {
        quote(key)
    }
}

/// Quotes a word for a shell, in a command that is shown to the user.
pub fn quote_word(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(word.into())
}

/// Returns the command by which the user starts zmcp, for use in hints. Starting it another way may
/// use a different home.
pub fn own_command() -> String {
    std::env::var("ZMCP_LAUNCHER")
        .map_or("zmcp".to_owned(), |script| quote_word(&script).into_owned())
}

/// A JSON string is also a TOML string, and unlike the toml crate's, it is always on one line.
fn quote(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', "\\u007f")
}

pub fn not_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = Some(String::deserialize(deserializer)?).filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| D::Error::custom("it is empty"))
}

/// Rejects an empty path, such as an empty variable produces, since it would resolve to the folder
/// of the config file.
pub fn paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<PathBuf>>, D::Error> {
    let paths = Vec::<PathBuf>::deserialize(deserializer)?;
    if paths.iter().any(|path| path.as_os_str().is_empty()) {
        return Err(D::Error::custom(
            "a path is empty; set its variable, or write \".\" for the folder of this file",
        ));
    }
    Ok(Some(paths))
}

/// The error does not quote the entry, which may be `NAME=value`.
pub fn variable_names<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    if names
        .iter()
        .any(|name| name.is_empty() || name.contains(['=', '$', ' ', '\0']))
    {
        return Err(D::Error::custom(ONLY_NAMES));
    }
    Ok(Some(names))
}

const ONLY_NAMES: &str = "list only the names of variables, as in [\"API_KEY\"], and give each its value with `zmcp secret set`";

/// Rejects a scope with spaces, quotes or backslashes, because scopes are sent in an HTTP header as
/// one quoted, space-separated list.
pub fn scopes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let is_scope = |scope: &String| {
        !scope.is_empty()
            && scope
                .chars()
                .all(|c| c.is_ascii_graphic() && c != '"' && c != '\\')
    };
    let scopes = Some(Vec::deserialize(deserializer)?).filter(|scopes| scopes.iter().all(is_scope));
    scopes.ok_or_else(|| {
        D::Error::custom("list each scope by itself, as in [\"orders:read\", \"orders:write\"]")
    })
}

/// Parses an HTTP or HTTPS URL. The error does not quote the URL, which may hold a secret.
pub fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("write a URL that starts with http:// or https://")
}

pub fn prefix<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let prefix = String::deserialize(deserializer)?;
    if !prefix
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    {
        return Err(D::Error::custom(
            "clients take only A-Z, a-z, 0-9, `_` and `-` in a tool's name",
        ));
    }
    Ok(Some(prefix).filter(|prefix| !prefix.is_empty()))
}

/// The name travels in a header.
pub fn replica<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.len() > 253 || !name.chars().all(is_plain) {
        return Err(D::Error::custom(
            "write a host's name, of A-Z, a-z, 0-9, `.`, `_` and `-`",
        ));
    }
    Ok(Some(name).filter(|name| !name.is_empty()))
}

pub fn table_as_json<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Map<String, Value>, D::Error> {
    toml::Table::deserialize(deserializer).map(table_to_json)
}

fn table_to_json(table: toml::Table) -> Map<String, Value> {
    table
        .into_iter()
        .map(|(key, value)| (key, to_json(value)))
        .collect()
}

// Converting through serde would turn a date into an object with one of toml's private keys.
pub fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => table_to_json(table).into(),
    }
}
