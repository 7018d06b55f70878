//! Turns bytes into text, and text into something safe to log.

use std::{
    borrow::Cow,
    fmt::{self, Write},
    io::{self, Read},
};

pub use zmcp_plugin_api::files::{NOT_TEXT, decode, decode_lines};

/// Reads to the end, or returns `None` as soon as there is more than `limit`.
pub fn read_at_most(source: impl Read, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count()
        + 1
}

/// At most `limit` characters of a text, for quoting it in a message.
pub fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Shows control characters as escapes, so that a text can neither forge a log line nor drive a
/// terminal.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() && c != '\t' {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

/// Returns a serde_json error without its line and column, for JSON that the user never saw as
/// text.
pub fn without_position(error: &impl fmt::Display) -> String {
    let mut message = error.to_string();
    message.truncate(message.rfind(" at line ").unwrap_or(message.len()));
    message
}
