//! Removes a virtual tool's raw names and protected values from a source's errors, progress
//! messages and descriptions. A mask finds more than the `Redactor`, which every message goes
//! through: it ignores letter case, and finds values that were shortened with `...`.

use std::{borrow::Cow, cmp::Reverse, ops::Range, sync::OnceLock};

use aho_corasick::AhoCorasick;
use serde_json::{Value, value::RawValue};

use crate::secrets::{HIDDEN, SHORTEST_SECRET, spellings};

#[derive(Default)]
pub struct Mask {
    /// Each string to hide, with its replacement.
    terms: Vec<(String, String)>,
    /// The call's arguments, as JSON.
    sent_by_caller: String,
    /// Compiled at first use, since most calls have nothing to mask.
    search: OnceLock<Option<AhoCorasick>>,
}

impl Mask {
    pub fn hiding(mut self, secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for secret in secrets {
            self = spellings(secret.as_ref())
                .iter()
                .fold(self, |mask, spelling| mask.renaming(spelling, HIDDEN));
        }
        self
    }

    pub fn renaming(mut self, hidden: &str, shown: &str) -> Self {
        if !hidden.is_empty()
            && hidden != shown
            && self.terms.iter().all(|(term, _)| term != hidden)
        {
            self.terms.push((hidden.to_owned(), shown.to_owned()));
        }
        self
    }

    /// Records the caller's arguments, so that a shortened value which the caller sent is left
    /// unmasked. Otherwise a caller could have guesses echoed back, and learn a secret one
    /// character at a time by seeing which of them are hidden.
    pub fn quoting(self, arguments: &RawValue) -> Self {
        // Parsed, so that an escape in a guess does not disguise it.
        let arguments = serde_json::from_str::<Value>(arguments.get()).unwrap_or_default();
        Self {
            sent_by_caller: arguments.to_string(),
            ..self
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let masked = self.replace(text, |_| true);
        if masked.contains("...") {
            self.hide_shortened_secrets(&masked).into()
        } else {
            masked
        }
    }

    /// Masks a description. There, a term such as `search` or `page` is treated as an ordinary word
    /// unless it is quoted.
    pub fn prose(&self, text: &str) -> String {
        let is_word =
            |found: &str| found.len() < 16 && found.chars().skip(1).all(|c| c.is_ascii_lowercase());
        self.replace(text, |found| {
            !is_word(&text[found.clone()]) || text[..found.start].ends_with(['`', '\'', '"'])
        })
        .into_owned()
    }

    /// Replaces each match that `should_replace` accepts. If matches overlap, the longest goes
    /// first.
    fn replace<'a>(
        &self,
        text: &'a str,
        should_replace: impl Fn(Range<usize>) -> bool,
    ) -> Cow<'a, str> {
        if self.terms.is_empty() {
            return text.into();
        }
        let search = self.search.get_or_init(|| {
            let terms = self.terms.iter().map(|(term, _)| term);
            AhoCorasick::builder()
                .ascii_case_insensitive(true)
                .build(terms)
                .ok()
        });
        // Fail closed if the terms are too large to search for.
        let Some(search) = search else {
            return HIDDEN.into();
        };
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut matches: Vec<_> = search
            .find_overlapping_iter(text)
            .filter(|found| {
                !is_common_word(&self.terms[found.pattern()].0)
                    || !text[..found.start()].ends_with(is_in_word)
                        && !text[found.end()..].starts_with(is_in_word)
            })
            .collect();
        matches.sort_by_key(|found| (found.start(), Reverse(found.end()), found.pattern()));
        let (mut shown, mut done) = (String::new(), 0);
        for found in matches {
            if found.start() >= done && should_replace(found.range()) {
                shown.extend([&text[done..found.start()], &self.terms[found.pattern()].1]);
                done = found.end();
            }
        }
        (shown + &text[done..]).into()
    }

    /// Hides the start and the end of a secret around `...`, since pydantic and others shorten a
    /// long value to `start...end`.
    fn hide_shortened_secrets(&self, text: &str) -> String {
        let secrets = || {
            self.terms
                .iter()
                .filter(|(_, shown)| shown == HIDDEN)
                .map(|(secret, _)| secret)
        };
        let cuts = || {
            secrets()
                .flat_map(|secret| (0..secret.len()).filter_map(|at| secret.split_at_checked(at)))
        };
        let longest = |fragments: &mut dyn Iterator<Item = &str>| {
            let longest = fragments.max_by_key(|fragment| fragment.len())?;
            (longest.len() >= SHORTEST_SECRET && !self.sent_by_caller.contains(longest))
                .then_some(longest.len())
        };
        let hide = |piece: &str| {
            let end = longest(
                &mut cuts()
                    .map(|(_, end)| end)
                    .filter(|end| piece.starts_with(end)),
            );
            let piece = &piece[end.unwrap_or(0)..];
            let start = longest(
                &mut cuts()
                    .map(|(start, _)| start)
                    .filter(|start| piece.ends_with(start)),
            );
            [
                end.map_or("", |_| HIDDEN),
                &piece[..piece.len() - start.unwrap_or(0)],
                start.map_or("", |_| HIDDEN),
            ]
            .concat()
        };
        text.split("...").map(hide).collect::<Vec<_>>().join("...")
    }

    pub fn apply(&self, text: &mut String) {
        *text = self.text(text).into_owned();
    }

    /// Masks every key, string and number.
    pub fn json(&self, json: Value) -> Value {
        match json {
            Value::String(text) => self.text(&text).into(),
            Value::Number(number) if self.text(&number.to_string()) != number.to_string() => {
                HIDDEN.into()
            }
            Value::Array(items) => items.into_iter().map(|item| self.json(item)).collect(),
            Value::Object(members) => members
                .into_iter()
                .map(|(key, value)| (self.text(&key).into_owned(), self.json(value)))
                .collect(),
            other => other,
        }
    }

    /// Masks only the prose in a spec or a schema: `description`, `title` and `$comment`.
    pub fn descriptions(&self, json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(|item| self.descriptions(item)),
            Value::Object(members) => members.iter_mut().for_each(|(key, value)| match value {
                Value::String(text)
                    if ["description", "title", "$comment"].contains(&key.as_str()) =>
                {
                    *text = self.prose(text)
                }
                value => self.descriptions(value),
            }),
            _ => {}
        }
    }
}

/// A short term such as `id` or `user` occurs inside many other words, so it is matched only as a
/// whole word.
fn is_common_word(term: &str) -> bool {
    term.len() < 4 && term.chars().all(char::is_alphanumeric)
        || term.len() < 8 && term.chars().all(|c| c.is_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_secret_is_hidden_however_it_is_quoted(secret in "[A-Z]\\PC{3,20}") {
            let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            let text = format!("1{secret}2 {} ?k={encoded}", Value::from(secret.as_str()));
            prop_assert_eq!(Mask::default().hiding([&secret]).text(&text), "1[hidden]2 \"[hidden]\" ?k=[hidden]");
        }
    }

    #[test]
    fn a_secret_is_hidden_where_python_has_cut_or_escaped_it() {
        let mask = Mask::default().hiding(["sk-0123456789abcdef", "josé"]);
        assert_eq!(
            mask.text(r"'sk-0123...bcdef' jos\u00e9..."),
            "'[hidden]...[hidden]' [hidden]..."
        );
    }

    #[test]
    fn a_caller_cannot_learn_a_secret_from_which_guesses_are_hidden() {
        for guess in ["sk-01...", "sk-02..."] {
            let arguments = serde_json::value::to_raw_value(&[guess]).unwrap();
            let mask = Mask::default()
                .hiding(["sk-0123456789"])
                .quoting(&arguments);
            assert_eq!(mask.text(guess), guess);
        }
    }

    #[test]
    fn a_plain_word_stays_in_a_description_unless_it_is_quoted() {
        let mask = Mask::default().hiding(["page", "userId"]);
        assert_eq!(
            mask.prose("One page, by `page` and userId"),
            "One page, by `[hidden]` and [hidden]"
        );
    }

    #[test]
    fn a_common_word_is_replaced_only_where_it_stands_alone() {
        let mask = Mask::default()
            .hiding(["id"])
            .renaming("getOrders", "my_orders");
        assert_eq!(
            mask.text("invalid ID in GetOrdersArguments"),
            "invalid [hidden] in my_ordersArguments"
        );
    }
}
