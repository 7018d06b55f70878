//! Reduces English text to the keywords that could select a tool.

use std::sync::LazyLock;

use regex::Regex;

/// Stop words: too common in questions or in tool names to be informative.
const STOP_WORDS: &str = "a an and are as at be by can could do does for from get give has \
    have how i in is it its me my now of on or please return returns say server show tell that \
    the this to tool use what when where which who why with you";

/// Each word in a row is normalized to the first one.
const SYNONYMS: [&[&str]; 7] = [
    &["add", "plus", "sum", "total", "+"],
    &["hello", "hi", "greet", "greeting"],
    &["time", "date", "clock"],
    &["echo", "repeat"],
    &["search", "find", "lookup"],
    &["delete", "remove"],
    &["multiply", "times", "product"],
];

pub struct Word {
    pub normalized: String,
    pub start: usize,
    pub end: usize,
}

pub fn of(text: &str) -> Vec<Word> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[^\W\d_]+|\+").expect("a valid pattern"));
    let synonym = |word: &str| {
        SYNONYMS
            .iter()
            .find(|row| row.contains(&word))
            .map(|row| row[0])
    };
    let words = WORD.find_iter(text).filter_map(|found| {
        let word = found.as_str().to_lowercase();
        let singular = word
            .strip_suffix('s')
            .filter(|stem| stem.len() > 2)
            .unwrap_or(&word);
        let normalized = synonym(&word)
            .or(synonym(singular))
            .unwrap_or(singular)
            .to_owned();
        STOP_WORDS
            .split_whitespace()
            .all(|common| common != word)
            .then(|| Word {
                normalized,
                start: found.start(),
                end: found.end(),
            })
    });
    words.collect()
}

/// `getOrdersById` becomes `get Orders By Id`.
pub fn split_identifier(name: &str) -> String {
    static HUMP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("([a-z])([A-Z])").expect("a valid pattern"));
    HUMP.replace_all(name, "$1 $2").into_owned()
}
