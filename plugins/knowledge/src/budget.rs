//! Estimates how many tokens a text takes, and cuts text to fit a token budget.

/// Estimates the cost of a character in quarters of a token. The estimate errs on the high side,
/// because clients reject a result that is too long.
fn cost(c: char) -> usize {
    match c {
        'a'..='z' | 'A'..='Z' | ' ' => 1,
        _ if c.is_ascii() => 2,
        _ => 4,
    }
}

pub fn estimate_tokens(text: &str) -> usize {
    text.chars().map(cost).sum::<usize>().div_ceil(4)
}

/// Returns the longest prefix of `text` that fits in `tokens`. If `text` has to be cut, the cut
/// moves back to the end of a paragraph, a line, a sentence or a word, in that order of preference,
/// provided that this loses less than half of the prefix.
pub fn prefix_within(text: &str, tokens: usize) -> &str {
    let mut spent = 0;
    let is_over_budget = |c| {
        spent += cost(c);
        spent > tokens * 4
    };
    let Some(end) = text.find(is_over_budget) else {
        return text;
    };
    let after_last = |separator: &str| {
        text[..end]
            .rfind(separator)
            .map(|at| at + separator.len())
            .filter(|&at| at > end / 2)
    };
    &text[..["\n\n", "\n", ". ", "。", " ", ",", "、", "，"]
        .into_iter()
        .find_map(after_last)
        .unwrap_or(end)]
}

/// Splits `text` into consecutive chunks of at most `tokens` tokens each. `tokens` must be at least
/// 1.
pub fn chunks(mut text: &str, tokens: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let chunk = prefix_within(text, tokens);
        text = &text[chunk.len()..];
        Some(chunk).filter(|chunk| !chunk.is_empty())
    })
}

/// Returns `text` as a single line, cut to `tokens` tokens. A cut is marked with `…`.
pub fn one_line(text: &str, tokens: usize) -> String {
    let start = prefix_within(text.trim(), tokens);
    start.replace(char::is_control, " ")
        + if start.len() < text.trim().len() {
            "…"
        } else {
            ""
        }
}
