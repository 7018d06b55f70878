//! Reads `zmcp.toml`.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::{
    AuthConfig, RawName, UpstreamConfig, VirtualTool,
    limits::{self, Limits, Size, Timeout},
    server::ServerConfig,
    values,
    variables::{self, Unset},
};
use crate::{
    problem::{Flaw, Problem},
    text,
};

const MAX_MISTAKES: usize = 50;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub server: ServerConfig,
    pub folders: ListedFolders,
    pub plugins: BTreeMap<String, PluginConfig>,
    pub upstreams: BTreeMap<String, UpstreamConfig>,
    pub tools: BTreeMap<String, VirtualTool>,
    pub auth: AuthConfig,
    pub audit: AuditConfig,
    pub limits: Limits,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditConfig {
    pub file: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListedFolders {
    pub plugins: Option<Vec<PathBuf>>,
    pub prompts: Option<Vec<PathBuf>>,
    pub resources: Option<Vec<PathBuf>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as [plugins.hello]"
)]
pub struct PluginConfig {
    pub enabled: bool,
    pub timeout: Option<Timeout>,
    #[serde(deserialize_with = "limits::memory")]
    pub memory: Size,
    pub sandbox: bool,
    /// Each of these five replaces what the plugin asks for.
    pub read: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
    pub network: Option<bool>,
    pub env: Option<Vec<String>>,
    pub programs: Option<bool>,
    #[serde(deserialize_with = "values::prefix")]
    pub prefix: Option<String>,
    #[serde(deserialize_with = "values::scopes")]
    pub scopes: Vec<String>,
    #[serde(deserialize_with = "values::table_as_json")]
    pub settings: Map<String, Value>,
}

impl Default for PluginConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            timeout: None,
            memory: Size::PLUGIN_MEMORY,
            sandbox: true,
            read: None,
            write: None,
            network: None,
            env: None,
            programs: None,
            prefix: None,
            scopes: Vec::new(),
            settings: Map::new(),
        }
    }
}

impl PluginConfig {
    pub fn defaults() -> &'static Self {
        static DEFAULTS: LazyLock<PluginConfig> = LazyLock::new(PluginConfig::default);
        &DEFAULTS
    }
}

impl File {
    /// What is wrong between keys, each with its table and its name there.
    fn contradictions(&self, resolvers: &[String]) -> Vec<(&'static str, &String, String)> {
        let enabled = self
            .upstreams
            .iter()
            .filter(|(_, upstream)| upstream.enabled);
        let upstreams = enabled
            .filter_map(|(name, upstream)| Some(("upstreams", name, upstream.endpoint().err()?)));
        let tools = self.tools.iter().filter_map(|(name, tool)| {
            let RawName { source, tool: raw } = &tool.from;
            let reason = if name.is_empty() {
                "its name is empty".to_owned()
            } else if self.upstreams.get(source).is_some_and(|upstream| upstream.expose.contains(raw)) {
                format!("`upstreams.{source}.expose` also has `{raw}`, which would let callers go around it; remove it there")
            } else {
                tool.check(resolvers).err()?
            };
            Some(("tools", name, reason))
        });
        upstreams.chain(tools).collect()
    }
}

/// What is right in a file, and what is not.
#[derive(Debug)]
pub struct Read<P> {
    pub file: File,
    /// These only disable a plugin or an upstream.
    pub problems: Vec<P>,
    /// The file is read as if these keys were not there, so that one mistake hides no other.
    pub mistakes: Vec<P>,
}

/// `resolvers` are those that an embedding program gives.
pub fn read(path: &Path, resolvers: &[String]) -> Read<Problem> {
    let bytes = fs::read(path).map_err(|error| format!("cannot read the config file: {error}"));
    let source =
        bytes.and_then(|bytes| text::decode_lines(&bytes).ok_or_else(|| text::NOT_TEXT.to_owned()));
    let Read {
        file,
        problems,
        mistakes,
    } = source.map_or_else(
        |reason| unusable(Flaw::new(None, reason)),
        |source| parse(&source, resolvers),
    );
    let in_file = |flaws: Vec<Flaw>| flaws.into_iter().map(|flaw| flaw.in_file(path)).collect();
    Read {
        file,
        problems: in_file(problems),
        mistakes: in_file(mistakes),
    }
}

fn unusable(mistake: Flaw) -> Read<Flaw> {
    Read {
        file: File::default(),
        problems: Vec::new(),
        mistakes: vec![mistake],
    }
}

fn parse(source: &str, resolvers: &[String]) -> Read<Flaw> {
    // toml's own message would quote the line, which may hold a secret.
    let line_of =
        |error: &toml::de::Error| error.span().map(|span| text::line_at(source, span.start));
    let unset = |Unset { name, offset }, consequence: &str| {
        Flaw::new(
            text::line_at(source, offset),
            format!("the environment variable {name} is not set{consequence}"),
        )
    };
    let mut root = match DeTable::parse(source) {
        Ok(root) => root,
        Err(error) => return unusable(Flaw::new(line_of(&error), error.message())),
    };
    let (mut problems, mut mistakes) = (Vec::new(), Vec::new());
    for (key, value) in root.get_mut().iter_mut() {
        match (key.get_ref().as_ref(), value.get_mut()) {
            (kind @ ("plugins" | "upstreams"), DeValue::Table(sources)) => {
                for (name, source) in sources.iter_mut() {
                    if let Err(variable) = variables::expand(source) {
                        let kind = kind.trim_end_matches('s');
                        problems.push(unset(
                            variable,
                            &format!(", so the {kind} `{name}` is disabled"),
                        ));
                        let disabled = DeTable::parse("enabled = false").expect("valid TOML");
                        *source.get_mut() = DeValue::Table(disabled.into_inner());
                    }
                }
            }
            _ => mistakes.extend(
                variables::expand(value)
                    .err()
                    .map(|variable| unset(variable, "")),
            ),
        }
    }
    let file: File = loop {
        let error =
            match serde_path_to_error::deserialize(toml::de::Deserializer::from(root.clone())) {
                Ok(file) => break file,
                Err(error) => error,
            };
        mistakes.push(Flaw::new(
            line_of(error.inner()),
            format!(
                "`{}`: {}",
                error.path(),
                without_strings(error.inner().message())
            ),
        ));
        let keys: Vec<String> = error.path().iter().map(ToString::to_string).collect();
        if mistakes.len() >= MAX_MISTAKES || !remove(root.get_mut(), &keys) {
            break File::default();
        }
    };
    for (table, name, reason) in file.contradictions(resolvers) {
        let place = root
            .get_ref()
            .get(table)
            .and_then(|table| table.get_ref().get(name.as_str()));
        let line = place.map(|place| text::line_at(source, place.span().start));
        mistakes.push(Flaw::new(line, format!("`{table}.{name}`: {reason}")));
    }
    mistakes.sort_by_key(|mistake| mistake.line);
    Read {
        file,
        problems,
        mistakes,
    }
}

/// Removes the innermost table's key that `keys` lead to.
fn remove(table: &mut DeTable, keys: &[String]) -> bool {
    let [key, rest @ ..] = keys else { return false };
    match table.get_mut(key.as_str()).map(|value| value.get_mut()) {
        Some(DeValue::Table(within)) if !rest.is_empty() => remove(within, rest),
        _ => table.remove(key.as_str()).is_some(),
    }
}

/// serde quotes a string of the wrong type, and a string may be a secret.
fn without_strings(message: &str) -> Cow<'_, str> {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"string "(?:[^"\\]|\\.)*""#).expect("a valid pattern"));
    QUOTED.replace_all(message, "a string")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::parse;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_string_without_a_variable_is_kept_as_written(name in "[^$\\p{C}]*") {
            let file = parse(&format!("server.name = {}", serde_json::json!(name)), &[]).file;
            prop_assert_eq!(file.server.name, name);
        }

        #[test]
        fn an_unknown_key_is_named_with_its_line(blank_lines in 0..20usize, key in "x[a-z_]{1,12}") {
            let flaw = parse(&format!("[limits]\n{}{key} = 1", "\n".repeat(blank_lines)), &[]).mistakes.remove(0);
            prop_assert_eq!(flaw.line, Some(blank_lines + 2));
            prop_assert!(flaw.message.contains(&key));
        }
    }
}
