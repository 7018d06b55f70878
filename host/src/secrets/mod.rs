//! Keeps the operator's secrets out of everything that leaves the server.

mod redactor;
pub mod rule;

use std::{borrow::Cow, collections::BTreeSet, sync::OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
pub use redactor::Redactor;
use serde_json::Value;

pub const HIDDEN: &str = "[hidden]";
/// A shorter value would be found in too many ordinary words.
pub const SHORTEST_SECRET: usize = 5;
const LONGEST_PLAIN_WORD: usize = 11;

/// A set of secrets, and the search for them.
#[derive(Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// Built at first use, since a snapshot may be replaced before anything is asked of it.
    search: OnceLock<AhoCorasick>,
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn values(&self) -> impl Iterator<Item = &String> {
        self.values.iter()
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.occur_in(text) {
            return text.into();
        }
        let mut shown = String::with_capacity(text.len());
        self.search()
            .replace_all_with(text, &mut shown, |found, secret, shown| {
                let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
                let is_part_of_word = is_plain_word(secret)
                    && (text[..found.start()].ends_with(is_in_word)
                        || text[found.end()..].starts_with(is_in_word));
                shown.push_str(if is_part_of_word { secret } else { HIDDEN });
                true
            });
        shown.into()
    }

    /// Also where the text is JSON, and one of its strings has a secret.
    fn occur_in(&self, text: &str) -> bool {
        !self.is_empty() && self.search().is_match(text)
    }

    fn search(&self) -> &AhoCorasick {
        self.search.get_or_init(|| {
            // A source that cuts a long key short must not give away most of it.
            let halves = (self.values.iter())
                .filter_map(|secret| secret.split_at_checked(secret.len() / 2))
                .flat_map(<[&str; 2]>::from)
                .filter(|half| rule::looks_random(half));
            let patterns: BTreeSet<String> = (self.values.iter().map(String::as_str))
                .chain(halves)
                .flat_map(spellings)
                .flat_map(|spelling| [json_escaped(&spelling), spelling])
                .collect();
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(patterns)
                .expect("a config is far smaller than the automaton's limit")
        })
    }
}

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(values: I) -> Self {
        let values = values.into_iter();
        Self {
            values: values
                .filter(|value| value.len() >= SHORTEST_SECRET)
                .collect(),
            search: OnceLock::new(),
        }
    }
}

impl PartialEq for Secrets {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

/// Whether a secret is also ordinary text, as the password `postgres` is.
pub fn is_plain_word(secret: &str) -> bool {
    secret.chars().count() <= LONGEST_PLAIN_WORD
        && (secret.chars().all(char::is_alphabetic) || secret.chars().all(|c| c.is_ascii_digit()))
}

/// A value as it is, and as the usual libraries write it in JSON and in a URL.
pub fn spellings(secret: &str) -> [String; 8] {
    let json = json_escaped(secret);
    let ascii_only = (json.encode_utf16())
        .map(|unit| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        })
        .collect();
    let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_url = in_form.replace('+', "%20").replace("%7E", "~");
    [
        secret.to_owned(),
        ascii_only,
        json.replace('/', "\\/"),
        json,
        in_url.replace("%2F", "/"),
        in_url,
        in_form,
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
    ]
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
