//! Estimates the depth and the memory of a JSON text, so that it can be refused before it is parsed.

use serde_json::Value;
use zmcp_common::units::Size;

pub const MAX_NESTING: usize = 128;

/// What parsing a JSON text would cost, found without parsing it.
#[derive(Default)]
pub struct ParseCost {
    /// serde_json has no depth limit where it only skips over a value.
    pub(crate) depth: usize,
    /// An estimate of its size as a tree of values, not counting the bytes of its strings.
    pub(crate) memory: usize,
}

impl ParseCost {
    pub fn of(json: &[u8]) -> Self {
        const VALUE: usize = size_of::<Value>();
        let (mut cost, mut depth, mut at) = (Self::default(), 0usize, 0);
        while let Some(byte) = json.get(at) {
            at += 1;
            match byte {
                b'"' => at = end_of_string(json, at),
                b',' | b':' => cost.memory += VALUE,
                b'{' | b'[' => {
                    depth += 1;
                    cost.depth = cost.depth.max(depth);
                    // Each starts with room for several values. Deeper ones are never built.
                    cost.memory += if depth <= MAX_NESTING { 5 * VALUE } else { 0 };
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        cost
    }

    /// A short text can hold millions of values: `0,` is 2 bytes of text and 72 in memory. The error
    /// ends a sentence about the text.
    pub fn fits(&self, buffered_size: Size) -> Result<(), String> {
        if self.memory <= buffered_size.bytes() / 2 {
            return Ok(());
        }
        Err(format!(
            "has so many values that, once parsed, it would take more than half of {buffered_size} (`limits.buffered_size` in zmcp.toml)"
        ))
    }
}

/// Returns the position after the quote that closes the string in which `at` is.
fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(offset) = json
        .get(at..)
        .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
    {
        at += offset + 1;
        if json[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn only_brackets_outside_strings_count_as_nesting(depth in 120..136usize, text in r#"[\[{"\\]{0,200}"#) {
            let json = format!("{}{}{}", "[".repeat(depth), json!(text), "]".repeat(depth));
            prop_assert_eq!(ParseCost::of(json.as_bytes()).depth, depth);
        }
    }
}
