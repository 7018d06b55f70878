//! A text that is served verbatim, except that placeholders are replaced with arguments.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::LazyLock};

use regex::Regex;

use super::Values;

/// The argument that holds all that the user has typed after a command.
pub const ALL_WORDS: &str = "arguments";

/// A word, or a phrase in quotation marks. A shell's rules would also drop `#7` and the backslashes of a path.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|(\S+)"#).expect("a valid pattern"));

#[derive(Default, PartialEq)]
pub struct Slots {
    pub text: String,
    /// The placeholders in `text`, in order.
    pub slots: Vec<(Range<usize>, Slot)>,
    /// The arguments that each stand for one of the user's words, by the word's position.
    pub positional: BTreeMap<usize, String>,
    /// A label and an argument with no placeholder. If that has a value, both follow the text.
    pub appended: Option<(&'static str, &'static str)>,
}

#[derive(PartialEq)]
pub enum Slot {
    /// An argument's value, or nothing if it has none.
    Value(String),
    /// An argument's value. Without one the placeholder stays, since it may be a price or sample code.
    ValueIfGiven(String),
    Fixed(String),
}

impl Slots {
    /// Fills in the placeholders. Returns `None` if the result exceeds `max_size`.
    pub fn fill(&self, values: &Values, max_size: usize) -> Option<String> {
        let values = self.with_words(values);
        let value_of = |name: &str| given(&values, name);
        let (mut filled, mut done) = (String::new(), 0);
        for (range, slot) in &self.slots {
            filled.push_str(&self.text[done..range.start]);
            filled.push_str(match slot {
                Slot::Value(name) => value_of(name).unwrap_or_default(),
                Slot::ValueIfGiven(name) => value_of(name).unwrap_or(&self.text[range.clone()]),
                Slot::Fixed(text) => text,
            });
            done = range.end;
            if filled.len() > max_size {
                return None;
            }
        }
        filled.push_str(&self.text[done..]);
        if let Some((label, name)) = self.appended
            && let Some(value) = value_of(name)
        {
            filled.extend([label, value]);
        }
        Some(filled).filter(|filled| filled.len() <= max_size)
    }

    /// A client may give the words one by one or all together. Returns the values with both.
    fn with_words<'a>(&self, values: &'a Values) -> Cow<'a, Values> {
        if self.positional.is_empty() {
            return Cow::Borrowed(values);
        }
        let (mut all, together) = (values.clone(), given(values, ALL_WORDS));
        let mut words = Vec::from_iter(
            self.positional
                .values()
                .flat_map(|name| given(values, name)),
        );
        if let (Some(together), []) = (together, &words[..]) {
            let words = WORD
                .captures_iter(together)
                .map(|word| word.extract::<1>().1[0].to_owned());
            all.extend(self.positional.values().cloned().zip(words));
        } else {
            words.extend(together);
            all.insert(ALL_WORDS.to_owned(), words.join(" "));
        }
        Cow::Owned(all)
    }
}

fn given<'a>(values: &'a Values, name: &str) -> Option<&'a str> {
    (values.get(name).map(String::as_str)).filter(|value| !value.is_empty())
}
