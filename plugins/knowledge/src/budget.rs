//! Estimates tokens, and cuts a text to a number of them.

/// In quarters of a token. It errs on the high side, as a client refuses a result that is too long.
fn cost(c: char) -> usize {
    match c {
        'a'..='z' | 'A'..='Z' | ' ' => 1,
        _ if c.is_ascii() => 2,
        _ => 4,
    }
}

pub fn tokens(text: &str) -> usize {
    text.chars().map(cost).sum::<usize>().div_ceil(4)
}

/// The longest start of `text` that fits, ending at a paragraph, a line, a sentence or a word where
/// that costs less than half of it.
pub fn fitting(text: &str, tokens: usize) -> &str {
    let mut spent = 0;
    let is_past = |c| {
        spent += cost(c);
        spent > tokens * 4
    };
    let Some(end) = text.find(is_past) else {
        return text;
    };
    let after_last = |mark: &str| {
        text[..end]
            .rfind(mark)
            .map(|at| at + mark.len())
            .filter(|&at| at > end / 2)
    };
    &text[..["\n\n", "\n", ". ", "。", " ", ",", "、", "，"]
        .into_iter()
        .find_map(after_last)
        .unwrap_or(end)]
}

/// `tokens` must be at least 1.
pub fn pieces(mut text: &str, tokens: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece = fitting(text, tokens);
        text = &text[piece.len()..];
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// One line of at most so many tokens.
pub fn line(text: &str, tokens: usize) -> String {
    let start = fitting(text.trim(), tokens);
    start.replace(char::is_control, " ")
        + if start.len() < text.trim().len() {
            "…"
        } else {
            ""
        }
}
