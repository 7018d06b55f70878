//! Where a variable's value comes from: the environment first, and the stored secrets second.

use std::{env, ffi::OsString};

use zmcp_common::secrets::rule;

use super::StoredSecrets;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment {
    pub stored: StoredSecrets,
}

impl Environment {
    /// An empty variable does not hide a stored secret, since clients pass those as placeholders.
    pub fn get(&self, name: &str) -> Option<OsString> {
        let stored = || self.stored.0.get(name).map(OsString::from);
        match env::var_os(name) {
            Some(value) if !value.is_empty() => Some(value),
            empty => stored().or(empty),
        }
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)?.into_string().ok()
    }

    /// Returns the secrets in a variable's value. A stored value is a secret whatever its name.
    pub fn secrets_in(&self, name: &str, value: &str) -> Vec<String> {
        let mut secrets = rule::in_value(name, value);
        if self.stored.0.get(name).is_some_and(|own| own == value) {
            secrets.push(value.trim().to_owned());
        }
        secrets
    }
}

/// Says that a variable has no value, and how to give it one.
pub fn describe_unset(name: &str) -> String {
    format!("{name} is not set in the environment or with `zmcp secret set {name}`")
}
