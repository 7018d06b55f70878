//! Reads and edits a client's config as JSON, TOML or YAML, and leaves the rest of the text as the
//! user wrote it.

mod json;
mod toml;
mod yaml;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

#[derive(Clone, Copy)]
pub enum Syntax {
    Json {
        allows_comments: bool,
        allows_trailing_commas: bool,
    },
    Toml,
    Yaml,
}

type Object = Map<String, Value>;

/// A key that gets a new value or, with `None`, is removed. The objects in `within` exist already.
struct Change<'a> {
    within: Vec<&'a str>,
    key: &'a str,
    value: Option<&'a Value>,
}

impl Syntax {
    pub const STRICT_JSON: Self = Self::Json {
        allows_comments: false,
        allows_trailing_commas: false,
    };
    pub const JSON_WITH_COMMENTS: Self = Self::Json {
        allows_comments: true,
        allows_trailing_commas: true,
    };

    /// An empty text is an empty object. JSON may have comments, whatever the client allows.
    pub fn read(self, text: &str) -> Result<Object> {
        match self {
            Self::Json { .. } => json::read(text),
            Self::Toml => toml::read(text),
            Self::Yaml => yaml::read(text),
        }
    }

    /// Fails if the client would reject a text that [`Syntax::read`] accepts.
    pub fn check(self, text: &str) -> Result<()> {
        match self {
            Self::Json {
                allows_comments,
                allows_trailing_commas,
            } => json::parse(text, allows_comments, allows_trailing_commas).map(drop),
            Self::Toml | Self::Yaml => Ok(()),
        }
    }

    /// Returns `text` with the fewest changes that make it read as `wanted`.
    pub fn rewrite(self, text: &str, wanted: &Object) -> Result<String> {
        let (current, mut edited) = (self.read(text)?, text.to_owned());
        for change in changes(&current, wanted, &[]) {
            edited = match self {
                Self::Json { .. } => json::apply(&edited, &change),
                Self::Toml => toml::apply(&edited, &change),
                Self::Yaml => yaml::apply(&edited, &change),
            }?;
        }
        ensure!(
            self.read(&edited).is_ok_and(|read| read == *wanted),
            "it has a key twice, or a layout in which the entry cannot be edited safely; add what `--print` shows by hand"
        );
        Ok(edited)
    }
}

fn changes<'a>(current: &'a Object, wanted: &'a Object, within: &[&'a str]) -> Vec<Change<'a>> {
    let change = |key, value| Change {
        within: within.to_vec(),
        key,
        value,
    };
    let mut all = Vec::new();
    for (key, value) in wanted {
        match (current.get(key), value) {
            (Some(same), _) if same == value => {}
            (Some(Value::Object(current)), Value::Object(wanted)) => {
                all.extend(changes(current, wanted, &[within, &[key]].concat()));
            }
            _ => all.push(change(key.as_str(), Some(value))),
        }
    }
    let removed = current.keys().filter(|key| !wanted.contains_key(*key));
    all.extend(removed.map(|key| change(key, None)));
    all
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};
    use serde_json::json;

    use super::*;

    /// Each has a comment, and in some the entry exists already.
    const FILES: [(Syntax, &str); 11] = [
        (Syntax::JSON_WITH_COMMENTS, "// kept\n"),
        (
            Syntax::JSON_WITH_COMMENTS,
            "{ // kept\n \"a\": 1.10, \"servers\": { \"zmcp\": { \"url\": \"u\" }, }, }",
        ),
        (Syntax::Toml, "# kept\n"),
        (
            Syntax::Toml,
            "a = 1 # kept\n[servers.other]\ncommand = 'x'\n[last]\nday = 2026-01-01",
        ),
        (Syntax::Toml, "# kept\nservers = { zmcp = { url = 'u' } }\n"),
        (
            Syntax::Toml,
            "# kept\n[servers.zmcp]\nurl = 'u'\nenv.A = 'b'\n",
        ),
        (Syntax::Yaml, "# kept\n"),
        (Syntax::Yaml, "# kept\nservers:\nlast: 1"),
        (Syntax::Yaml, "a: 1 # kept\nservers: {}\n"),
        (
            Syntax::Yaml,
            "servers:\n    other:\n        args:\n        - a\n# kept\nlast: yes\n",
        ),
        (
            Syntax::Yaml,
            "---\n# kept\nservers:\n  zmcp:\n    url: u\n    args:\n    - old\n    env: {}\n  other:\n    a: b\n",
        ),
    ];

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn any_text_can_be_written_and_the_comments_stay(
            index in 0..FILES.len(),
            word in "[-a1 :#'\"\\\\é\t{\\[,&*%@~]{0,6}|true|no|1e3",
            line_end in select(&["\n", "\r\n"]),
        ) {
            let (syntax, text) = (FILES[index].0, FILES[index].1.replace('\n', line_end));
            let mut wanted = Value::from(syntax.read(&text).unwrap());
            wanted["servers"]["zmcp"] = json!({ "command": word, "args": ["--stdio", word], "env": { "A": word }, "on": true });
            let edited = syntax.rewrite(&text, wanted.as_object().unwrap()).unwrap();
            prop_assert!(edited.contains(" kept"), "{edited}");
        }
    }
}
