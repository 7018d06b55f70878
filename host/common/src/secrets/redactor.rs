//! Hides secrets in what is sent for one request.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
};

use parking_lot::RwLock;
use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{Placeholders, Secrets, is_plain_word};

/// The secrets to hide for one request. It starts with those that are hidden everywhere. The call
/// adds the secrets of its source, and any that appear while it runs, such as a cookie. Clones
/// share the same secrets.
#[derive(Clone)]
pub struct Redactor(Arc<Shared>);

struct Shared {
    secrets: RwLock<Vec<Arc<Secrets>>>,
    placeholders: Arc<Placeholders>,
}

impl Redactor {
    pub fn new(placeholders: Arc<Placeholders>) -> Self {
        Self(Arc::new(Shared {
            secrets: RwLock::default(),
            placeholders,
        }))
    }

    pub fn add(&self, secrets: &Arc<Secrets>) {
        if !secrets.is_empty() {
            self.0.secrets.write().push(secrets.clone());
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut shown = Cow::Borrowed(text);
        for secrets in self.0.secrets.read().iter() {
            if let Cow::Owned(changed) = secrets.hide(&shown) {
                shown = changed.into();
            }
        }
        if shown != text {
            self.0.placeholders.record(&shown);
        }
        shown
    }

    /// Returns the value as JSON with its secrets hidden, or `None` if there are no secrets to look
    /// for. This edits the JSON text, so that other numbers keep their full precision.
    pub fn json(&self, value: &impl Serialize) -> Option<Box<RawValue>> {
        static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"("(?:[^"\\]|\\.)*")(\s*:)?|-?[0-9][0-9.eE+-]*"#).expect("a valid pattern")
        });
        if self.0.secrets.read().is_empty() {
            return None;
        }
        let json = serde_json::value::to_raw_value(value).expect("a message is plain JSON");
        // Any character may be written as a `\u` escape, which the search would miss.
        let is_clean = !json.get().contains(r"\u")
            && !self
                .0
                .secrets
                .read()
                .iter()
                .any(|secrets| secrets.occur_in(json.get()));
        if is_clean {
            return Some(json);
        }
        let redacted =
            STRING_OR_NUMBER.replace_all(json.get(), |token: &Captures| self.token(token));
        Some(RawValue::from_string(redacted.into_owned()).expect("only whole values are replaced"))
    }

    pub fn value(&self, value: &mut Value) {
        if let Some(json) = self.json(value) {
            *value = serde_json::from_str(json.get()).unwrap_or_default();
        }
    }

    fn token(&self, token: &Captures) -> String {
        let colon = token.get(2).map(|colon| colon.as_str());
        let text: Cow<str> = match token.get(1).map(|string| string.as_str()) {
            // A string with a lone surrogate cannot be decoded, so it is searched undecoded.
            Some(string) => serde_json::from_str::<String>(string).map_or(string.into(), Cow::from),
            None => token[0].into(),
        };
        let shown = self.text(&text);
        // The keys of MCP's own objects are plain words, and must stay.
        let is_kept = shown == text || colon.is_some() && is_plain_word(&text);
        if is_kept {
            token[0].to_owned()
        } else {
            Value::from(shown).to_string() + colon.unwrap_or_default()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn redacted(secret: &str, json: &str) -> String {
        let redactor = Redactor::new(Arc::default());
        redactor.add(&Arc::new([secret.to_owned()].into_iter().collect()));
        let json: &RawValue = serde_json::from_str(json).unwrap();
        redactor.json(&json).unwrap().get().to_owned()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_secret_is_hidden_wherever_it_is_and_the_rest_stays(secret in "K9\\PC{4,20}", other in "[ a-z\"\\\\\n]*") {
            let with = |text: &str| json!({ text: [format!("{other}{text}!")], "nested": json!({ "a": text }).to_string(), "other": other });
            prop_assert_eq!(redacted(&secret, &with(&secret).to_string()), with("[hidden]").to_string());
        }
    }

    #[test]
    fn a_plain_word_is_hidden_only_as_a_whole_word_of_a_value() {
        assert_eq!(
            redacted(
                "content",
                r#"{"content":"contents: \u0063ontent","n":1.10000000000000000001}"#
            ),
            r#"{"content":"contents: [hidden]","n":1.10000000000000000001}"#
        );
        assert_eq!(
            redacted("12345", "[12345,123456]"),
            r#"["[hidden]",123456]"#
        );
    }

    #[test]
    fn half_of_a_random_key_is_hidden_too() {
        assert_eq!(
            redacted(
                "a8f5f167f44f4964e6c998dee827110c",
                r#""a8f5f167f44f4964e6...""#
            ),
            r#""[hidden]e6...""#
        );
    }
}
