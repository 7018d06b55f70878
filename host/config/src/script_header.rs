//! The header of a script plugin: inline script metadata as in PEP 723, with `//` in place of `#` in
//! JavaScript and TypeScript.

use std::path::PathBuf;

use serde::Deserialize;
use zmcp_common::{hosts::HostList, problem::Flaw, text};
use zmcp_plugin_api::Needs;

use super::{NetworkGrant, values};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ScriptHeader {
    pub dependencies: Vec<String>,
    pub requires_python: Option<String>,
    tool: Tools,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Tools {
    zmcp: Requested,
    #[serde(flatten)]
    others: toml::Table,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Requested {
    #[serde(deserialize_with = "values::paths")]
    read: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "values::paths")]
    write: Option<Vec<PathBuf>>,
    network: Option<NetworkGrant>,
    #[serde(deserialize_with = "values::variable_names")]
    env: Option<Vec<String>>,
    programs: bool,
}

impl Tools {
    /// Other programs' tables are ignored, except where that would surprise the author.
    fn mistake(&self) -> Option<String> {
        let tables =
            (self.others.iter()).filter_map(|(name, table)| Some((name, table.as_table()?)));
        let mut keys = tables
            .flat_map(|(name, table)| table.keys().map(move |key| (name.as_str(), key.as_str())));
        keys.find_map(|(name, key)| match (name, key) {
            // Ignoring these would fetch a public package that has a private one's name.
            ("uv", _) if key.contains("index") || ["sources", "find-links"].contains(&key) => Some(format!(
                "its header has `tool.uv.{key}`, but packages come only from the indexes in your own `uv.toml` or `UV_INDEX`"
            )),
            (_, "read" | "write" | "network" | "programs" | "env") if strsim::osa_distance(&name.to_lowercase(), "zmcp") <= 1 => {
                Some(format!("its header has `{key}` in [tool.{name}]; did you mean [tool.zmcp]?"))
            }
            _ => None,
        })
    }
}

impl ScriptHeader {
    /// `comment` starts a comment in the script's language. A script with no header needs nothing.
    pub fn parse(source: &str, comment: &str) -> Result<Self, Flaw> {
        let marks = |line: &str, words: &[&str]| {
            let rest = line.trim().strip_prefix(comment);
            rest.is_some_and(|rest| rest.split_whitespace().eq(words.iter().copied()))
        };
        let lines: Vec<&str> = source.lines().collect();
        let mut starts = (0..lines.len()).filter(|&index| marks(lines[index], &["///", "script"]));
        let Some(start) = starts.next() else {
            return Ok(Self::default());
        };
        if let Some(second) = starts.next() {
            return Err(Flaw::new(
                second + 1,
                "it has a second header; merge the two",
            ));
        }
        let block: Vec<&str> = (lines[start + 1..].iter().map(|line| line.trim_start()))
            .take_while(|line| line.is_empty() || line.starts_with(comment))
            .collect();
        let unclosed = || {
            Flaw::new(
                start + 1,
                format!("its header does not end with a line `{comment} ///`"),
            )
        };
        let end = (block.iter().rposition(|line| marks(line, &["///"]))).ok_or_else(unclosed)?;
        let uncommented = block[..end]
            .iter()
            .map(|line| line.get(comment.len()..).unwrap_or(""));
        let toml = uncommented.collect::<Vec<_>>().join("\n");
        let header: Self = toml::from_str(&toml).map_err(|error| {
            let line = error
                .span()
                .map_or(0, |span| text::line_at(&toml, span.start));
            Flaw::new(
                start + 1 + line,
                format!("its header is wrong: {}", error.message()),
            )
        })?;
        (header.tool.mistake()).map_or(Ok(header), |mistake| Err(Flaw::new(start + 1, mistake)))
    }

    pub fn needs(&self) -> Needs {
        let own = &self.tool.zmcp;
        let texts = |paths: &Option<Vec<PathBuf>>| {
            (paths
                .iter()
                .flatten()
                .map(|path| path.display().to_string()))
            .collect()
        };
        let mut needs = Needs::new();
        (needs.read, needs.write) = (texts(&own.read), texts(&own.write));
        (needs.env, needs.programs) = (own.env.clone().unwrap_or_default(), own.programs);
        match &own.network {
            Some(NetworkGrant::Hosts(HostList(hosts))) => {
                needs.hosts = hosts.iter().map(ToString::to_string).collect();
            }
            any => needs.network = any.is_some(),
        }
        needs
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_header_is_found_wherever_it_is_and_however_it_is_spaced(
            comment in select(vec!["#", "//"]),
            code in vec("[a-z#/ =é]{0,12}", 0..4),
            space in " {0,2}",
            dependencies in vec("[a-z@/>=.0-9]{1,9}", 0..3),
        ) {
            let lines = ["/// script", &format!("dependencies = {dependencies:?}"), "", "[tool.zmcp]", "programs = true", "///"];
            let header = lines.map(|line| format!("{comment}{space}{line}{space}")).join("\n");
            let source = format!("{}\n{header}\nx\n", code.join("\n"));
            let parsed = ScriptHeader::parse(&source, comment).unwrap();
            prop_assert!(parsed.needs().programs);
            prop_assert_eq!(parsed.dependencies, dependencies);
        }
    }
}
