//! Reads `zmcp.toml`, continuing after each mistake so that all of them are reported.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs, mem,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use serde::Deserialize;
use serde_path_to_error::Segment;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};
use zmcp_common::{problem::Flaw, text};

use super::{
    AuthConfig, Environment, PluginConfig, RawName, UpstreamConfig, VirtualTool, describe_unset,
    limits::Limits,
    server::ServerConfig,
    values,
    variables::{self, Unset, Variable},
};

/// The sections that hold one table per name, such as `[plugins.NAME]`.
const NAMED_SECTIONS: [&str; 3] = ["plugins", "upstreams", "tools"];

/// The most mistakes to look for in one table, since each costs another pass over that table.
const MAX_MISTAKES: usize = 200;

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
    #[serde(deserialize_with = "values::paths")]
    pub plugins: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "values::paths")]
    pub prompts: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "values::paths")]
    pub resources: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "values::paths")]
    pub skills: Option<Vec<PathBuf>>,
}

/// The valid part of a config file, and the mistakes in the rest.
#[derive(Debug, Default)]
pub struct Parsed {
    /// The file, read as if each key with a mistake were absent, so that one mistake hides no
    /// other.
    pub file: File,
    /// Whether the file has only white space.
    pub is_empty: bool,
    /// Whether the file has anything besides comments and white space.
    pub has_keys: bool,
    pub variables: Vec<Variable>,
    /// Non-fatal problems, each of which only disables a plugin or an upstream.
    pub problems: Vec<Flaw>,
    pub mistakes: Vec<Mistake>,
}

/// An error in the file that prevents a server from starting.
#[derive(Debug)]
pub struct Mistake {
    pub flaw: Flaw,
    /// The section and the key or table name that contain the mistake, such as
    /// `("limits", "sessions")`. `None` for a mistake at the top level.
    pub entry: Option<(String, String)>,
    /// Set if the mistake may affect more than its own entry.
    pub misplaced: Option<MisplacedKeys>,
}

/// The contents of an unknown key. The key may be a misspelt table, such as `[plugin.shell]`, or
/// part of a table whose header was lost, so the mistake can affect other entries too.
#[derive(Clone, Debug, Default)]
pub struct MisplacedKeys {
    /// The names of the tables under the key. Any of them may be the name of a plugin.
    pub tables: Vec<String>,
    /// The strings of the form `SOURCE.TOOL` under the key. Any of them may be the `from` of a
    /// virtual tool.
    pub raw_tools: Vec<RawName>,
}

impl MisplacedKeys {
    fn collect(&mut self, key: &str, value: &DeValue) {
        match value {
            DeValue::String(text) => self.raw_tools.extend(RawName::try_from(text.to_string())),
            DeValue::Table(table) => {
                self.tables.push(key.to_owned());
                (table.iter())
                    .for_each(|(key, value)| self.collect(key.get_ref(), value.get_ref()));
            }
            _ => {}
        }
    }
}

pub fn read(path: &Path) -> Result<String, Flaw> {
    let bytes = fs::read(path)
        .map_err(|error| Flaw::new(None, format!("cannot read the config file: {error}")))?;
    text::decode_lines(&bytes).ok_or_else(|| Flaw::new(None, text::NOT_TEXT))
}

/// Fails if the text is not TOML. `resolvers` names the `inject` resolvers that an embedding program
/// provides.
pub fn parse(
    source: &str,
    environment: &Environment,
    resolvers: &[String],
) -> Result<Parsed, Flaw> {
    // toml's own message would quote the line, which may hold a secret.
    let mut root = DeTable::parse(source)
        .map_err(|error| Flaw::new(line_of(source, &error), error.message()))?
        .into_inner();
    let mut reader = Reader {
        source,
        environment,
        parsed: Parsed {
            is_empty: source.trim().is_empty(),
            has_keys: !root.is_empty(),
            ..Parsed::default()
        },
    };
    // Each named table is read separately, so that a mistake costs another pass over that table
    // only.
    let mut named_tables = Vec::new();
    for (section, value) in root.iter_mut() {
        if let DeValue::Table(tables) = value.get_mut()
            && NAMED_SECTIONS.contains(&section.get_ref().as_ref())
        {
            named_tables.extend(mem::take(tables).into_iter().map(|(name, table)| {
                let span = table.span();
                let only = DeValue::Table(DeTable::from_iter([(name, table)]));
                DeTable::from_iter([(section.clone(), Spanned::new(span, only))])
            }));
        }
    }
    let tokens_offset = offset_of(&root, "auth", "tokens");
    let mut file = reader.read(root)?;
    let mut offsets = BTreeMap::new();
    for table in named_tables {
        let part = reader.read(table.clone())?;
        let names = (part.upstreams.keys().map(|name| ("upstreams", name)))
            .chain(part.tools.keys().map(|name| ("tools", name)));
        for (section, name) in names {
            offsets.insert((section, name.clone()), offset_of(&table, section, name));
        }
        file.plugins.extend(part.plugins);
        file.upstreams.extend(part.upstreams);
        file.tools.extend(part.tools);
    }
    for tool in file.tools.values_mut() {
        tool.read_variables(environment);
    }
    for (name, upstream) in &mut file.upstreams {
        upstream.read_supplied(name, environment);
    }
    offsets.insert(("auth", "tokens".to_owned()), tokens_offset);
    for (section, key, reason) in file.contradictions(resolvers) {
        let offset = offsets[&(section, key.clone())];
        reader.parsed.mistakes.push(Mistake {
            flaw: Flaw::new(
                offset.map(|offset| text::line_at(source, offset)),
                format!("`{section}.{key}`: {reason}"),
            ),
            entry: Some((section.to_owned(), key)),
            misplaced: None,
        });
    }
    let mut parsed = Parsed {
        file,
        ..reader.parsed
    };
    parsed.mistakes.sort_by_key(|mistake| mistake.flaw.line);
    Ok(parsed)
}

struct Reader<'a> {
    source: &'a str,
    environment: &'a Environment,
    parsed: Parsed,
}

impl Reader<'_> {
    /// Reads a part of the file, and records the mistakes in it.
    fn read(&mut self, mut part: DeTable) -> Result<File, Flaw> {
        let unset = variables::expand(&mut part, self.environment, &mut self.parsed.variables);
        if let Some(first) = unset.first()
            && let [section, name, ..] = &first.keys[..]
            && (section == "plugins" || section == "upstreams")
        {
            return Ok(self.read_as_disabled(part, (section, name), first));
        }
        let mut removed = Vec::new();
        // Go in reverse, so that removing a list item does not shift the indices of those still to
        // be removed.
        for variable in unset.iter().rev() {
            self.record_mistake(&variable.keys, self.unset_variable_flaw(variable, ""), None);
            // One list item may use several unset variables, and must be removed only once.
            let item: Vec<String> = variable.keys.iter().take(3).cloned().collect();
            if !removed.contains(&item) && remove(&mut part, &item).is_some() {
                removed.push(item);
            }
        }
        self.deserialize(part, removed)
    }

    /// Reads the table of a plugin or an upstream that needs an unset variable, and disables it.
    /// The rest of the table is still read, so that its secrets are redacted.
    fn read_as_disabled(
        &mut self,
        part: DeTable,
        (section, name): (&str, &str),
        variable: &Unset,
    ) -> File {
        let kind = section.trim_end_matches('s');
        let problem =
            self.unset_variable_flaw(variable, &format!(", so the {kind} `{name}` is disabled"));
        self.parsed.problems.push(problem);
        // Discard the mistakes in this table, since the missing value may be their only cause.
        let known_mistakes = self.parsed.mistakes.len();
        let mut file = self.deserialize(part, Vec::new()).unwrap_or_default();
        self.parsed.mistakes.truncate(known_mistakes);
        if section == "plugins" {
            file.plugins.entry(name.to_owned()).or_default().enabled = false;
        } else {
            file.upstreams.entry(name.to_owned()).or_default().enabled = false;
        }
        file
    }

    /// Deserializes `part`, removing one invalid key after another until the rest can be read.
    fn deserialize(
        &mut self,
        mut part: DeTable,
        mut removed: Vec<Vec<String>>,
    ) -> Result<File, Flaw> {
        loop {
            let deserializer = toml::de::Deserializer::from(Spanned::new(0..0, part.clone()));
            let error = match serde_path_to_error::deserialize(deserializer) {
                Ok(file) => return Ok(file),
                Err(error) => error,
            };
            let key = |segment: &Segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            };
            let keys: Vec<String> = error.path().iter().map(key).collect();
            let reason = without_strings(error.inner().message());
            let flaw = Flaw::new(
                line_of(self.source, error.inner()),
                format!("`{}`: {reason}", error.path()),
            );
            let Some(value) = remove(&mut part, &keys).filter(|_| removed.len() < MAX_MISTAKES)
            else {
                return Err(flaw);
            };
            // Do not report a required key as missing if it was removed here for its own mistake.
            let was_removed = |earlier: &Vec<String>| {
                earlier.split_last().is_some_and(|(last, table)| {
                    *table == keys && reason == format!("missing field `{last}`")
                })
            };
            if !removed.iter().any(was_removed) {
                let misplaced =
                    (keys.len() == 1 || reason.starts_with("unknown field")).then(|| {
                        let mut misplaced = MisplacedKeys::default();
                        misplaced.collect(keys.last().map_or("", String::as_str), &value);
                        misplaced
                    });
                self.record_mistake(&keys, flaw, misplaced);
            }
            removed.push(keys);
        }
    }

    fn unset_variable_flaw(&self, Unset { name, offset, .. }: &Unset, consequence: &str) -> Flaw {
        Flaw::new(
            text::line_at(self.source, *offset),
            describe_unset(name) + consequence,
        )
    }

    fn record_mistake(&mut self, keys: &[String], flaw: Flaw, misplaced: Option<MisplacedKeys>) {
        let entry = match keys {
            [section, key, ..] => Some((section.clone(), key.clone())),
            _ => None,
        };
        // A mistake outside any entry may affect the whole file.
        let misplaced = misplaced.or_else(|| entry.is_none().then(MisplacedKeys::default));
        self.parsed.mistakes.push(Mistake {
            flaw,
            entry,
            misplaced,
        });
    }
}

impl File {
    /// Finds keys that are valid alone but conflict with each other. Returns the section, the
    /// entry's name and the reason for each conflict.
    fn contradictions(&mut self, resolvers: &[String]) -> Vec<(&'static str, String, String)> {
        let tokens = (self.auth.remove_shared_tokens().into_iter())
            .map(|reason| ("auth", "tokens".to_owned(), reason));
        let upstreams = (self.upstreams.iter())
            .filter(|(_, upstream)| upstream.enabled)
            .filter_map(|(name, upstream)| {
                let supplied = || upstream.supplied.as_ref()?.check(resolvers).err();
                Some((
                    "upstreams",
                    name.clone(),
                    upstream.endpoint().err().or_else(supplied)?,
                ))
            });
        let tools = self.tools.iter().filter_map(|(name, tool)| {
            let RawName { source, tool: raw } = &tool.from;
            let upstream = self.upstreams.get(source);
            let reason = if name.is_empty() {
                "its name is empty".to_owned()
            } else if upstream.is_some_and(|upstream| upstream.expose.names(raw)) {
                format!("`upstreams.{source}.expose` also has `{raw}`, which would let callers go around it; remove it there")
            } else {
                tool.check(resolvers).err()?
            };
            Some(("tools", name.clone(), reason))
        });
        tokens.chain(upstreams).chain(tools).collect()
    }
}

fn line_of(source: &str, error: &toml::de::Error) -> Option<usize> {
    error.span().map(|span| text::line_at(source, span.start))
}

fn offset_of(root: &DeTable, section: &str, key: &str) -> Option<usize> {
    Some(root.get(section)?.get_ref().get(key)?.span().start)
}

/// Removes the value at the path `keys`. If the path goes into a list, removes the whole list item.
fn remove<'a>(table: &mut DeTable<'a>, keys: &[String]) -> Option<DeValue<'a>> {
    let (key, rest) = keys.split_first()?;
    let index = rest.first().and_then(|index| index.parse::<usize>().ok());
    match (table.get_mut(key.as_str())?.get_mut(), index) {
        (DeValue::Table(within), _) if !rest.is_empty() => remove(within, rest),
        (DeValue::Array(items), Some(index)) if index < items.len() => {
            let mut others = items.to_vec();
            let item = others.remove(index);
            *items = others.into_iter().collect();
            Some(item.into_inner())
        }
        _ => table.remove(key.as_str()).map(Spanned::into_inner),
    }
}

/// Removes string values from an error message. serde quotes a string that it did not expect, and
/// that string may be a secret.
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
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_string_without_a_variable_is_kept_as_written(name in "[^$\\p{C}]*") {
            let file = parse(&format!("server.name = {}", serde_json::json!(name)), &Default::default(), &[]).unwrap().file;
            prop_assert_eq!(file.server.name, name);
        }

        #[test]
        fn a_quoted_list_reads_back_as_it_was(name in "(\\$|\\$\\{A(:-b)?\\}|[a\"\\\\{}é\\n\\x7f]){1,8}") {
            let line = format!("plugins.a.read = {}", crate::quote_list([&name]));
            let file = parse(&line, &Default::default(), &[]).unwrap().file;
            prop_assert_eq!(&file.plugins["a"].read, &Some(vec![name.into()]));
        }

        #[test]
        fn an_unknown_key_is_named_with_its_line(blank_lines in 0..20usize, key in "x[a-z_]{1,12}") {
            let flaw = parse(&format!("[limits]\n{}{key} = 1", "\n".repeat(blank_lines)), &Default::default(), &[]).unwrap().mistakes.remove(0).flaw;
            prop_assert_eq!(flaw.line, Some(blank_lines + 2));
            prop_assert!(flaw.message.contains(&key));
        }
    }
}
