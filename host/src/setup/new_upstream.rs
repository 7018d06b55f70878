//! An `[upstreams]` table that is about to be written. Its secrets go to the secret store instead.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use toml_edit::Array;
use zmcp_common::secrets::rule;
use zmcp_config::{SecretStore, StoredSecrets, escape_variables, replace_variables};

use super::ConfigEdit;

#[derive(Default)]
pub struct NewUpstream {
    pub name: String,
    pub command: Vec<Text>,
    pub env: Vec<(String, Text)>,
    pub url: Option<Text>,
    pub headers: Vec<(String, Text)>,
    /// Any other keys, as they are to be written.
    pub other: Vec<(&'static str, toml_edit::Value)>,
}

/// A string for the config.
#[derive(Clone)]
pub enum Text {
    Literal(String),
    /// It has references such as `${NAME}`.
    WithVariables(String),
}

impl Text {
    pub fn as_str(&self) -> &str {
        let (Self::Literal(text) | Self::WithVariables(text)) = self;
        text
    }

    /// What it may expand to.
    fn example(&self) -> Cow<'_, str> {
        match self {
            Self::Literal(text) => text.into(),
            Self::WithVariables(text) => {
                replace_variables(text, |default| default.unwrap_or("some-variable"))
            }
        }
    }
}

impl NewUpstream {
    /// Writes the table, and returns the names under which it has stored secrets. An existing table keeps
    /// the keys, variables and headers that this one lacks.
    pub fn write(&self, edit: &mut ConfigEdit, store: &SecretStore) -> Result<Vec<String>> {
        let mut stash = Stash {
            upstream: &self.name,
            all: store.read()?,
            used: Vec::new(),
        };
        let is_new = edit.get("upstreams", &self.name).is_none();
        let name = &self.name;
        if let Some(url) = &self.url {
            let url = stash.write(url, "URL", rule::in_value("url", &url.example()))?;
            edit.set("upstreams", name, "url", url);
        } else if !self.command.is_empty() {
            let secrets = rule::in_command(&Vec::from_iter(self.command.iter().map(Text::example)));
            let word = |text: &Text| {
                let own = secrets
                    .iter()
                    .filter(|secret| text.example().contains(*secret));
                stash.write(text, "ARGUMENT", own.cloned().collect())
            };
            let words: Result<Array> = self.command.iter().map(word).collect();
            edit.set("upstreams", name, "command", words?);
        }
        for (key, members) in [("env", &self.env), ("headers", &self.headers)] {
            for (member, text) in members {
                let value = stash.write(text, member, rule::in_value(member, &text.example()))?;
                edit.set_member("upstreams", name, key, member, value);
            }
        }
        let mut set = |key: &str, value: toml_edit::Value| edit.set("upstreams", name, key, value);
        if is_new {
            set("expose", Array::from_iter(["*"]).into());
            set("forward", true.into());
        }
        self.other
            .iter()
            .for_each(|(key, value)| set(key, value.clone()));
        let Stash { all, used, .. } = stash;
        if !used.is_empty() {
            store.change(|stored| {
                stored
                    .0
                    .extend(used.iter().map(|name| (name.clone(), all.0[name].clone())))
            })?;
        }
        Ok(used)
    }
}

struct Stash<'a> {
    upstream: &'a str,
    /// The stored secrets, and those that are to be added.
    all: StoredSecrets,
    used: Vec<String>,
}

impl Stash<'_> {
    /// Returns a text as the config should have it, with a reference in place of its secrets.
    fn write(&mut self, text: &Text, label: &str, mut secrets: Vec<String>) -> Result<String> {
        secrets.sort_by_key(String::len);
        let mut text = match text {
            Text::Literal(text) => return Ok(self.write_literal(text, label, secrets)),
            Text::WithVariables(text) => text.clone(),
        };
        for secret in secrets.iter().rev() {
            let outside_references = replace_variables(&text, |_| "\0").matches(secret).count();
            ensure!(
                outside_references == text.matches(secret).count(),
                "a variable's default looks like a secret; remove the default, and store it with `{} secret set`",
                zmcp_config::own_command()
            );
            if outside_references > 0 {
                text = text.replace(secret, &format!("${{{}}}", self.store(label, secret)));
            }
        }
        Ok(text)
    }

    /// `secrets` is sorted by length.
    fn write_literal(&mut self, text: &str, label: &str, mut secrets: Vec<String>) -> String {
        let Some(longest) = secrets.pop() else {
            return escape_variables(text).into_owned();
        };
        // With several secrets, or one in an encoded form, it is safer to store all of the text.
        let is_only_one = text.matches(&longest).count() == 1
            && secrets.iter().all(|other| longest.contains(other));
        let (before, after) = (text.split_once(&longest))
            .filter(|(before, _)| is_only_one && !before.ends_with('$'))
            .unwrap_or_default();
        let name = self.store(label, &text[before.len()..text.len() - after.len()]);
        format!(
            "{}${{{name}}}{}",
            escape_variables(before),
            escape_variables(after)
        )
    }

    /// The name starts with the upstream's, since two servers may each have an `API_KEY`, and since a
    /// variable of the same name in the environment would take the secret's place.
    fn store(&mut self, label: &str, value: &str) -> String {
        let base = variable_name(&format!("{}_{label}", self.upstream));
        let mut names = [base.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{base}_{number}")));
        let is_free = |name: &String| {
            self.all.0.get(name).is_none_or(|stored| stored == value)
                && std::env::var(name).ok().is_none_or(|set| set == value)
        };
        let name = names.find(is_free).unwrap_or_default();
        self.all.0.insert(name.clone(), value.to_owned());
        self.used.push(name.clone());
        name
    }
}

pub fn variable_name(text: &str) -> String {
    let name = text
        .to_ascii_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let start = if name.starts_with(|c: char| c.is_ascii_digit()) {
        "_"
    } else {
        ""
    };
    format!("{start}{name}")
}
