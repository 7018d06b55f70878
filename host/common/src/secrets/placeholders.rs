//! Keeps a model from saving `[hidden]` over the secret that it stands for, as it would by reading a
//! file, editing it and writing it back.

use indexmap::IndexSet;
use parking_lot::Mutex;
use serde_json::{Value, value::RawValue};

use super::HIDDEN;

const CONTEXT_LENGTH: usize = 16;
const MAX_CONTEXTS: usize = 4096;

/// The text that preceded each recently sent `[hidden]`, oldest first. This context distinguishes
/// zmcp's placeholders from the same text in a user's own data, such as the CSS selector
/// `[hidden]`.
#[derive(Default)]
pub struct Placeholders(Mutex<IndexSet<String>>);

impl Placeholders {
    pub(super) fn record(&self, text: &str) {
        let mut known = self.0.lock();
        for context in contexts(text) {
            if known.len() == MAX_CONTEXTS {
                known.drain(..MAX_CONTEXTS / 2);
            }
            known.insert(context);
        }
    }

    /// Whether the arguments contain a placeholder that zmcp sent recently.
    pub fn occur_in(&self, arguments: &RawValue) -> bool {
        memchr::memmem::find(arguments.get().as_bytes(), HIDDEN.as_bytes()).is_some()
            && serde_json::from_str(arguments.get()).is_ok_and(|value| self.occur_in_value(&value))
    }

    fn occur_in_value(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => contexts(text).any(|context| self.0.lock().contains(&context)),
            Value::Array(items) => items.iter().any(|item| self.occur_in_value(item)),
            Value::Object(members) => members.values().any(|member| self.occur_in_value(member)),
            _ => false,
        }
    }
}

/// Returns the characters before each `[hidden]` on the same line. White space, quotes and
/// backslashes are skipped, since an edit or JSON encoding may change them.
fn contexts(text: &str) -> impl Iterator<Item = String> {
    text.match_indices(HIDDEN).map(|(start, _)| {
        let before = text[..start].chars().rev().take(4 * CONTEXT_LENGTH);
        let in_line = before.take_while(|c| *c != '\n');
        let kept = in_line.filter(|c| !c.is_whitespace() && !"\"'\\".contains(*c));
        kept.take(CONTEXT_LENGTH).collect()
    })
}
