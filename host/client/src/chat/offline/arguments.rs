//! Finds a tool's arguments in a question.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};
use zmcp_protocol::schema::{Parameter, plain};

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\w+)=(?:"([^"]*)"|(\S+))"#));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"["“]([^"”]*)["”]"#));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^|[^\w.+-]|\+)(-?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]*\.?[0-9]+)(?:\.[0-9]+)?)\b")
});
/// As in "… in French" and "… in Asia/Tokyo".
static QUALIFIER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)in\s+(\S+(?:\s\S+)?)$"));
static LEAD_IN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[\s:,]*(?:(?:to|for|of|about|in|back)[\s:]+)?"));

/// Extracts arguments from `question`. Free text is taken only from the byte offset `after`
/// onwards.
///
/// Returns `None` if a required argument is missing or a number would go unused, since an answer
/// that ignores part of the question would be wrong.
pub fn find(question: &str, after: usize, schema: &Value) -> Option<Map<String, Value>> {
    let mut found = Extraction {
        unfilled: Parameter::all_of(schema),
        arguments: Map::new(),
    };
    // Each step overwrites what it consumes with spaces, so that offsets stay valid and nothing is
    // used twice.
    let mut rest = question.trim_end_matches(['?', '.', '!', ' ']).to_owned();
    for each in ASSIGNMENT.captures_iter(&rest.clone()) {
        if found.fill(
            |parameter| parameter.name == &each[1],
            each.get(2).or(each.get(3))?.as_str(),
        ) {
            blank(&mut rest, each.get(0)?.range());
        }
    }
    for each in QUOTED.captures_iter(&rest.clone()) {
        if found.fill(is_free_text, &each[1]) {
            blank(&mut rest, each.get(0)?.range());
        }
    }
    for parameter in found.unfilled.clone() {
        let mentioned = parameter.choices().into_iter().find_map(|choice| {
            let (text, lower) = (plain(choice), rest.to_ascii_lowercase());
            let is_whole = |&(at, word): &(usize, &str)| {
                !lower[..at].ends_with(char::is_alphanumeric)
                    && !lower[at + word.len()..].starts_with(char::is_alphanumeric)
            };
            let at = lower
                .match_indices(&text.to_ascii_lowercase())
                .find(is_whole)?
                .0;
            Some((at..at + text.len(), text))
        });
        if let Some((range, _)) = mentioned
            .filter(|(_, text)| found.fill(|unfilled| unfilled.name == parameter.name, text))
        {
            blank(&mut rest, range);
        }
    }
    for number in NUMBER
        .captures_iter(&rest.clone())
        .filter_map(|each| each.get(1))
    {
        let is_numeric = |parameter: &Parameter| {
            parameter
                .types()
                .iter()
                .any(|kind| ["number", "integer"].contains(kind))
        };
        let wants_text = found.wants_text();
        if found.fill(
            |parameter| is_numeric(parameter) && (parameter.is_required || !wants_text),
            &number.as_str().replace(',', ""),
        ) {
            blank(&mut rest, number.range());
        }
    }

    let (before, mut tail) = rest.split_at_checked(after).unwrap_or((&rest, ""));
    if let Some(each) = QUALIFIER.captures(tail.trim_end())
        && let start = each.get(0)?.start()
        && (!found.wants_text() || !tail[..start].trim().is_empty())
        && found.fill(
            |parameter| !parameter.is_required && is_free_text(parameter),
            &each[1],
        )
    {
        tail = &tail[..start];
    }
    let text = LEAD_IN.replace(tail, "");
    if !text.trim().is_empty()
        && found.fill(
            |parameter| parameter.is_required && is_free_text(parameter),
            text.trim(),
        )
    {
        tail = "";
    }
    let has_stray_number = [before, tail]
        .iter()
        .any(|unused| unused.contains(|c: char| c.is_ascii_digit()));
    (!has_stray_number
        && found
            .unfilled
            .iter()
            .all(|parameter| !parameter.is_required))
    .then_some(found.arguments)
}

struct Extraction<'a> {
    unfilled: Vec<Parameter<'a>>,
    arguments: Map<String, Value>,
}

impl Extraction<'_> {
    fn wants_text(&self) -> bool {
        self.unfilled
            .iter()
            .any(|parameter| parameter.is_required && is_free_text(parameter))
    }

    /// Assigns `text` to the first unfilled parameter that `wants` accepts, preferring a required
    /// one. Returns whether it was assigned.
    fn fill(&mut self, wants: impl Fn(&Parameter) -> bool, text: &str) -> bool {
        let wanting = self
            .unfilled
            .iter()
            .enumerate()
            .filter(|(_, parameter)| wants(parameter));
        let Some((index, parameter)) = wanting.min_by_key(|(_, parameter)| !parameter.is_required)
        else {
            return false;
        };
        let Ok(value) = parameter.read(text) else {
            return false;
        };
        self.arguments
            .insert(self.unfilled.remove(index).name.to_owned(), value);
        true
    }
}

fn is_free_text(parameter: &Parameter) -> bool {
    parameter.types() == ["string"] && parameter.choices().is_empty()
}

fn blank(text: &mut String, range: std::ops::Range<usize>) {
    text.replace_range(range.clone(), &" ".repeat(range.len()));
}
