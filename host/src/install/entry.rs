//! The entry in a client's config that starts zmcp, in each client's format.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::McpClient;

const HOME: &str = "ZMCP_HOME";

pub struct ServerEntry {
    pub program: String,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl ServerEntry {
    /// Keeps the variables of an `earlier` entry, and its arguments unless there are new ones.
    pub fn new(
        program: String,
        arguments: Option<Vec<String>>,
        home: String,
        earlier: Option<Self>,
    ) -> Self {
        // Another program's arguments, such as npx's or docker's, would mean nothing to zmcp.
        let kept = (earlier.as_ref().filter(|entry| entry.starts_zmcp()))
            .map(|entry| entry.arguments.clone());
        let mut env = earlier.map(|entry| entry.env).unwrap_or_default();
        env.insert(HOME.to_owned(), home);
        Self {
            program,
            arguments: arguments
                .or(kept)
                .unwrap_or_else(|| vec!["--stdio".to_owned()]),
            env,
        }
    }

    /// Whether an entry of a client's config is zmcp's own, whatever its key.
    pub fn is_zmcp(key: &str, json: &Value) -> bool {
        key == super::NAME || Self::read(json).is_some_and(|entry| entry.starts_zmcp())
    }

    fn starts_zmcp(&self) -> bool {
        Path::new(&self.program)
            .file_stem()
            .is_some_and(|stem| stem == "zmcp")
    }

    /// Returns `None` for an entry that starts no program, such as one with a URL.
    pub(super) fn read(json: &Value) -> Option<Self> {
        let mut words = Vec::<String>::deserialize(&json["command"])
            .ok()
            .or_else(|| Some(vec![json["command"].as_str()?.to_owned()]))?;
        words.extend(Vec::deserialize(&json["args"]).unwrap_or_default());
        let env = json["env"]
            .as_object()
            .or(json["environment"].as_object())
            .into_iter()
            .flatten();
        let env = env
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
            .collect();
        let (program, arguments) = words.split_first()?;
        Some(Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            env,
        })
    }

    pub fn to_json(&self, client: McpClient) -> Map<String, Value> {
        let fields = match client {
            McpClient::Kilo => vec![
                ("command", json!(self.command())),
                ("environment", json!(self.env)),
            ],
            _ => vec![
                ("command", json!(self.program)),
                ("args", json!(self.arguments)),
                ("env", json!(self.env)),
            ],
        };
        client
            .entry_type()
            .map(|kind| ("type", json!(kind)))
            .into_iter()
            .chain(fields)
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }

    pub fn command(&self) -> Vec<&String> {
        [&self.program].into_iter().chain(&self.arguments).collect()
    }

    /// Returns the home that this entry serves, or `None` if it uses the platform's default.
    pub(super) fn home(&self) -> Option<PathBuf> {
        let script = Some(Path::new(&self.program)).filter(|program| program.ends_with("zmcp.sh"));
        let beside_script = || Some(zmcp_common::os::real_path(script?).parent()?.to_owned());
        self.env
            .get(HOME)
            .map(|home| zmcp_config::expand_tilde(home.as_ref()))
            .or_else(beside_script)
    }
}
