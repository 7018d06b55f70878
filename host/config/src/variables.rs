//! Replaces `${NAME}` in the config's strings with the value of that variable.
//!
//! Expansion happens after parsing, so quotes in a value cannot change the structure of the TOML.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::Environment;

/// Matches `${NAME}` or `${NAME:-default}`. `$${NAME}` is the escape for a literal `${NAME}`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\$?)\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("a valid pattern")
});

/// A variable whose value was substituted into the config.
#[derive(Debug)]
pub struct Variable {
    pub name: String,
    pub value: String,
    /// The path of keys and list indices to the string that uses the variable.
    pub keys: Vec<String>,
}

/// A reference to a variable that is not set and has no default.
pub struct Unset {
    pub name: String,
    /// The byte offset in the file of the string that uses the variable.
    pub offset: usize,
    pub keys: Vec<String>,
}

/// Returns the text that expands to `text`.
pub fn escape(text: &str) -> Cow<'_, str> {
    REFERENCE.replace_all(text, "$$$0")
}

/// Replaces each reference in `text`. `value` is given its default, if it has one.
pub fn replace(text: &str, value: impl Fn(Option<&str>) -> &str) -> Cow<'_, str> {
    REFERENCE.replace_all(text, |found: &Captures| {
        value(found.get(3).map(|default| default.as_str())).to_owned()
    })
}

/// Expands every string in `table`. Adds the variables that are set to `used`, and returns the
/// unset ones.
pub fn expand(
    table: &mut DeTable,
    environment: &Environment,
    used: &mut Vec<Variable>,
) -> Vec<Unset> {
    let mut expansion = Expansion {
        environment,
        keys: Vec::new(),
        used,
        unset: Vec::new(),
    };
    for (key, value) in table.iter_mut() {
        expansion.visit(key.get_ref().to_string(), value);
    }
    expansion.unset
}

struct Expansion<'a> {
    environment: &'a Environment,
    keys: Vec<String>,
    used: &'a mut Vec<Variable>,
    unset: Vec<Unset>,
}

impl Expansion<'_> {
    fn visit(&mut self, key: String, value: &mut Spanned<DeValue>) {
        let offset = value.span().start;
        self.keys.push(key);
        match value.get_mut() {
            // `env = ["${API_KEY}"]` would turn a key into a name, and names are shown.
            _ if matches!(&self.keys[..], [section, _, key] if section == "plugins" && key == "env") =>
                {}
            DeValue::String(text) if text.contains("${") => {
                let replace = |found: &Captures| self.value_of(found, offset);
                *text = REFERENCE.replace_all(text, replace).into_owned().into();
            }
            DeValue::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(index.to_string(), item);
                }
            }
            DeValue::Table(table) => {
                for (key, value) in table.iter_mut() {
                    self.visit(key.get_ref().to_string(), value);
                }
            }
            _ => {}
        }
        self.keys.pop();
    }

    fn value_of(&mut self, reference: &Captures, offset: usize) -> String {
        if &reference[1] == "$" {
            return reference[0][1..].to_owned();
        }
        let (name, default) = (reference[2].to_owned(), reference.get(3));
        let keys = self.keys.clone();
        match self.environment.text(&name) {
            Some(value) if !value.is_empty() || default.is_none() => {
                self.used.push(Variable {
                    name,
                    value: value.clone(),
                    keys,
                });
                value
            }
            _ => {
                if default.is_none() {
                    self.unset.push(Unset { name, offset, keys });
                }
                default.map_or("", |default| default.as_str()).to_owned()
            }
        }
    }
}
