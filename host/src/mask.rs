//! Takes secrets and hidden names out of a text that someone else wrote.

use std::{borrow::Cow, cmp::Reverse, sync::OnceLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use serde_json::Value;

const HIDDEN: &str = "[hidden]";

#[derive(Default)]
pub struct Mask {
    /// Each text, with what is shown in its place.
    terms: Vec<(String, String)>,
    /// Compiled at first use, since most calls have nothing to mask.
    pattern: OnceLock<Option<Regex>>,
}

impl Mask {
    pub fn hiding(mut self, secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for secret in secrets {
            let secret = secret.as_ref();
            // As it would be quoted from JSON or from a URL, too.
            let json = Value::from(secret).to_string();
            let forms = [
                secret.to_owned(),
                json[1..json.len() - 1].to_owned(),
                url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
                utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
            ];
            self = forms
                .iter()
                .fold(self, |mask, form| mask.renaming(form, HIDDEN));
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

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.terms.is_empty() {
            return text.into();
        }
        let Some(pattern) = self.pattern.get_or_init(|| self.compile()) else {
            return HIDDEN.into();
        };
        pattern.replace_all(text, |found: &Captures| {
            let term = self
                .terms
                .iter()
                .find(|(term, _)| term.eq_ignore_ascii_case(&found[0]));
            term.map_or(HIDDEN, |(_, shown)| shown)
        })
    }

    pub fn apply(&self, text: &mut String) {
        *text = self.text(text).into_owned();
    }

    /// Every key, string and number.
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

    /// Only what is prose in a spec or a schema.
    pub fn descriptions(&self, json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(|item| self.descriptions(item)),
            Value::Object(members) => members.iter_mut().for_each(|(key, value)| match value {
                Value::String(text)
                    if ["description", "title", "$comment"].contains(&key.as_str()) =>
                {
                    self.apply(text)
                }
                value => self.descriptions(value),
            }),
            _ => {}
        }
    }

    /// `None` where the terms are too large for one pattern.
    fn compile(&self) -> Option<Regex> {
        let mut terms: Vec<&str> = self.terms.iter().map(|(term, _)| term.as_str()).collect();
        terms.sort_by_key(|term| Reverse(term.len()));
        let alternative = |term: &&str| {
            // Such as `id` and `user`, which are part of many other words.
            let is_common = term.len() < 4 && term.chars().all(char::is_alphanumeric)
                || term.len() < 8 && term.chars().all(|c| c.is_ascii_lowercase());
            let boundary = if is_common { r"\b" } else { "" };
            format!("{boundary}(?i-u:{}){boundary}", regex::escape(term))
        };
        Regex::new(&terms.iter().map(alternative).collect::<Vec<_>>().join("|")).ok()
    }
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
