//! Repairs JSON that JavaScript wrote. A string that was cut in the middle of an emoji holds half of
//! a surrogate pair, which `JSON.stringify` keeps, and which is not Unicode.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

/// Replaces each unpaired surrogate escape with U+FFFD, as `String.toWellFormed` does.
pub fn well_formed(json: &str) -> Cow<'_, str> {
    static SURROGATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\u[dD][89a-fA-F]").expect("a valid pattern"));
    // An escaped backslash is matched too, so that a `u` after it is not taken for an escape.
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\ud[89a-f][0-9a-f]{2}";
        Regex::new(pattern).expect("a valid pattern")
    });
    if memchr::memchr(b'\\', json.as_bytes()).is_none() || !SURROGATE.is_match(json) {
        return json.into();
    }
    const REPLACEMENT: &str = r"\ufffd";
    ESCAPE.replace_all(json, |escape: &Captures| match &escape[0] {
        single if single.len() == REPLACEMENT.len() => REPLACEMENT.to_owned(),
        other => other.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn any_utf16_string_reads_as_its_lossy_conversion(
            units in vec(select(vec![0x5c, 0x75, 0x64, 0x38, 0x33, 0xe9, 0xd83d, 0xde00]), 0..12)
        ) {
            let escaped = units.iter().map(|&unit: &u16| match unit {
                0x5c => r"\\".to_owned(),
                ..0x80 => char::from(unit as u8).to_string(),
                _ => format!("\\u{unit:04x}"),
            });
            let json = format!("\"{}\"", escaped.collect::<String>());
            let read: String = serde_json::from_str(&well_formed(&json)).unwrap();
            prop_assert_eq!(read, String::from_utf16_lossy(&units));
        }
    }
}
