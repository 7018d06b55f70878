//! The entry in a client's config that starts zmcp, in each client's format.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Value, json};
use zmcp_config::quote_word;

use super::clients::Shape;

const HOME: &str = "ZMCP_HOME";

/// The keys with which the clients describe a remote server.
const REMOTE_KEYS: &str =
    "bearer_token_env_var env_http_headers headers http_headers httpUrl serverUrl uri url";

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
    pub fn is_zmcp(key: &str, json: &Value, shape: Shape) -> bool {
        key == super::NAME || Self::read(json, shape).is_some_and(|entry| entry.starts_zmcp())
    }

    fn starts_zmcp(&self) -> bool {
        Path::new(&self.program)
            .file_stem()
            .is_some_and(|stem| stem == "zmcp")
    }

    /// Returns `None` for an entry that starts no program, such as one with a URL.
    pub(super) fn read(json: &Value, shape: Shape) -> Option<Self> {
        let program = &json[shape.program];
        let mut words = Vec::<String>::deserialize(program)
            .ok()
            .or_else(|| Some(vec![program.as_str()?.to_owned()]))?;
        if let Some(key) = shape.arguments {
            words.extend(Vec::deserialize(&json[key]).unwrap_or_default());
        }
        let env = (json[shape.environment].as_object().into_iter().flatten())
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
            .collect();
        let (program, arguments) = words.split_first()?;
        Some(Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            env,
        })
    }

    /// Returns this entry as the client needs it. It keeps the keys that the client or the user has
    /// added to the `earlier` one, such as tool approvals.
    pub(super) fn written_over(&self, earlier: &Value, shape: Shape) -> Value {
        let mut keys = earlier.as_object().cloned().unwrap_or_default();
        keys.retain(|key, value| match key.as_str() {
            "type" => value == "stdio",
            key => REMOTE_KEYS.split_whitespace().all(|remote| remote != key),
        });
        keys.extend(shape.kind.map(|kind| ("type".to_owned(), kind.into())));
        let mut entry = Value::from(keys);
        match shape.arguments {
            Some(key) => {
                entry[shape.program] = json!(self.program);
                entry[key] = json!(self.arguments);
            }
            None => entry[shape.program] = json!(self.command()),
        }
        if !entry[shape.environment].is_object() {
            entry[shape.environment] = json!({});
        }
        for (name, value) in &self.env {
            entry[shape.environment][name] = json!(value);
        }
        for (key, default) in shape.defaults {
            if entry[key].is_null() {
                entry[key] = serde_json::from_str(default).expect("a default is JSON");
            }
        }
        entry
    }

    /// Describes what is lost when this entry is written over the `earlier` one, if anything is.
    pub(super) fn loss_of(&self, earlier: &Value, shape: Shape) -> Option<String> {
        if (REMOTE_KEYS.split_whitespace()).any(|key| !earlier[key].is_null()) {
            return Some("the address and credentials of a remote server".to_owned());
        }
        let earlier = Self::read(earlier, shape)?;
        // Another program's arguments are not shown, since they may hold a key.
        if !earlier.starts_zmcp() {
            return Some("the command of another program".to_owned());
        }
        let is_dropped = |word| !self.arguments.contains(word);
        (earlier.arguments.iter().any(is_dropped)).then(|| {
            let words: Vec<_> = earlier
                .arguments
                .iter()
                .map(|word| quote_word(word))
                .collect();
            format!("the arguments {}", words.join(" "))
        })
    }

    pub fn command(&self) -> Vec<&String> {
        [&self.program].into_iter().chain(&self.arguments).collect()
    }

    /// Returns the home that this entry serves, or `None` if it uses the platform's default.
    pub(super) fn home(&self) -> Option<PathBuf> {
        let script = Some(Path::new(&self.program))
            .filter(|program| program.ends_with("zmcp.sh") || program.ends_with("zmcp.cmd"));
        let beside_script = || Some(zmcp_common::os::real_path(script?).parent()?.to_owned());
        self.env
            .get(HOME)
            .map(|home| zmcp_config::expand_tilde(home.as_ref()))
            .or_else(beside_script)
    }
}
