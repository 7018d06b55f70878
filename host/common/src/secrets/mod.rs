//! Keeps the operator's secrets out of everything that leaves the server.

mod mask;
mod placeholders;
mod redactor;
pub mod rule;

use std::{borrow::Cow, collections::BTreeSet, sync::OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

pub use mask::Mask;
pub use placeholders::Placeholders;
pub use redactor::Redactor;

pub const HIDDEN: &str = "[hidden]";
/// A shorter value would be found in too many ordinary words.
pub const SHORTEST_SECRET: usize = 5;
const LONGEST_PLAIN_WORD: usize = 11;

/// A set of secrets, with an automaton that finds them in text.
#[derive(Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// Built at first use, since a snapshot may be replaced before it is ever searched.
    search: OnceLock<Search>,
}

struct Search {
    automaton: AhoCorasick,
    /// The patterns from this index on are base64 encodings.
    first_in_base64: usize,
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
        let search = self.search();
        search
            .automaton
            .replace_all_with(text, &mut shown, |found, secret, shown| {
                let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
                if found.pattern().as_usize() >= search.first_in_base64 {
                    // Substitute encoded asterisks, so that the base64 stays valid and keeps its
                    // length.
                    shown.push_str(&BASE64_STANDARD.encode("***".repeat(secret.len() / 4)));
                } else if is_plain_word(secret)
                    && (text[..found.start()].ends_with(is_in_word)
                        || text[found.end()..].starts_with(is_in_word))
                {
                    shown.push_str(secret);
                } else {
                    shown.push_str(HIDDEN);
                }
                true
            });
        shown.into()
    }

    /// Whether the text contains a secret, including one that is escaped inside a JSON string.
    fn occur_in(&self, text: &str) -> bool {
        !self.is_empty() && self.search().automaton.is_match(text)
    }

    fn search(&self) -> &Search {
        self.search.get_or_init(|| {
            // Also search for each half, so that a source which truncates a long key does not leak
            // most of it.
            let halves = (self.values.iter())
                .filter_map(|secret| secret.split_at_checked(secret.len() / 2))
                .flat_map(<[&str; 2]>::from)
                .filter(|half| rule::looks_random(half));
            let patterns: BTreeSet<String> = (self.values.iter().map(String::as_str))
                .chain(halves)
                .flat_map(spellings)
                .flat_map(|spelling| [json_escaped(&spelling), spelling])
                .collect();
            let first_in_base64 = patterns.len();
            let in_blobs = (self.values.iter()).flat_map(|secret| in_base64(secret));
            let automaton = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(patterns.into_iter().chain(in_blobs))
                .expect("a config is far smaller than the automaton's limit");
            Search {
                automaton,
                first_in_base64,
            }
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

/// Whether a secret is also ordinary text, as the passwords `postgres` and `shop_db` are.
pub fn is_plain_word(secret: &str) -> bool {
    secret.chars().count() <= LONGEST_PLAIN_WORD
        && (secret
            .chars()
            .all(|c| c.is_alphabetic() || c == '_' || c == '-')
            || secret.chars().all(|c| c.is_ascii_digit()))
}

/// Returns a value as it is, and as common libraries escape it in JSON, in Python strings and in
/// URLs.
pub fn spellings(secret: &str) -> [String; 10] {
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
        json.replace('&', r"\u0026")
            .replace('<', r"\u003c")
            .replace('>', r"\u003e"),
        secret.replace('\\', r"\\").replace('\'', r"\'"),
        json,
        in_url.replace("%2F", "/"),
        in_url,
        in_form,
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
    ]
}

/// Returns the base64 substrings that reveal a secret inside encoded data, one for each of the
/// three offsets in a 3-byte group at which the secret may start.
fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    const FEWEST_BYTES: usize = 9;
    (0..3)
        .filter_map(|skipped| secret.as_bytes().get(skipped..))
        .map(|rest| &rest[..rest.len() / 3 * 3])
        .filter(|groups| groups.len() >= FEWEST_BYTES && !is_plain_word(secret))
        .map(|groups| BASE64_STANDARD.encode(groups))
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
