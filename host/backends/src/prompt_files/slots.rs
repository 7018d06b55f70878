//! A text that is served verbatim, except that placeholders are replaced with arguments.

use std::ops::Range;

use regex::{Captures, Regex};

use super::Values;

#[derive(PartialEq)]
pub struct Slots {
    text: String,
    /// Each placeholder in `text`, with its argument's name.
    slots: Vec<(Range<usize>, String)>,
}

impl Slots {
    /// `name_of` returns the argument that a match stands for, or `None` to leave it as text.
    pub fn find(
        text: &str,
        pattern: &Regex,
        mut name_of: impl FnMut(&Captures) -> Option<String>,
    ) -> Self {
        let slots = pattern
            .captures_iter(text)
            .filter_map(|found| Some((found.get(0)?.range(), name_of(&found)?)));
        Self {
            slots: slots.collect(),
            text: text.to_owned(),
        }
    }

    /// Fills in the placeholders. Returns `None` if the result exceeds `max_size`.
    pub fn fill(&self, values: &Values, max_size: usize) -> Option<String> {
        let (mut filled, mut done) = (String::new(), 0);
        for (range, name) in &self.slots {
            filled.push_str(&self.text[done..range.start]);
            filled.push_str(values.get(name).map_or("", String::as_str));
            done = range.end;
            if filled.len() > max_size {
                return None;
            }
        }
        Some(filled + &self.text[done..])
    }
}
