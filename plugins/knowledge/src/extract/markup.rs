//! Splits Markdown, AsciiDoc and HTML into one section for each heading.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use ego_tree::iter::Edge;
use encoding_rs::{Encoding, UTF_8};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::bytes::Regex;
use scraper::{ElementRef, Html};
use zmcp_plugin_api::files::NOT_TEXT;

use super::{Place, Section};

/// The HTML elements that start a new line of text.
const BLOCK_ELEMENTS: &str = "title h1 h2 h3 h4 h5 h6 p div br hr li dt dd tr caption pre \
    blockquote section article header footer nav aside figcaption summary option";

/// The byte offset and the text of each heading.
type Headings = Vec<(usize, String)>;

pub fn markdown(text: &str) -> Vec<Section> {
    let (mut headings, mut is_in_heading) = (Headings::new(), false);
    for (event, range) in
        Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match (event, headings.last_mut()) {
            (Event::Start(Tag::Heading { .. }), _) => {
                headings.push((range.start, String::new()));
                is_in_heading = true;
            }
            (Event::SoftBreak, Some((_, heading))) if is_in_heading => heading.push(' '),
            (Event::End(TagEnd::Heading(_)), _) => is_in_heading = false,
            (Event::Text(words) | Event::Code(words), Some((_, heading))) if is_in_heading => {
                *heading += &words
            }
            _ => {}
        }
    }
    split_at_headings(text, headings)
}

pub fn asciidoc(text: &str) -> Vec<Section> {
    let (mut headings, mut start, mut block) = (Headings::new(), 0, None);
    for line in text.split_inclusive('\n') {
        let is_fence = line.len() > 4
            && "-./+"
                .chars()
                .any(|mark| line.trim_end().chars().all(|c| c == mark))
            && !line.trim().is_empty();
        if is_fence && block.is_none_or(|fence| fence == line) {
            block = block.xor(Some(line));
        } else if let Some(words) = line
            .trim_start_matches('=')
            .strip_prefix(' ')
            .filter(|_| line.starts_with('=') && block.is_none())
        {
            headings.push((start, words.trim().to_owned()));
        }
        start += line.len();
    }
    split_at_headings(text, headings)
}

pub fn html(bytes: &[u8]) -> Result<Vec<Section>> {
    static CHARSET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)<meta\s[^>]*charset\s*=\s*["']?([\w-]+)"#).expect("a valid pattern")
    });
    let declared = CHARSET
        .captures(&bytes[..bytes.len().min(4096)])
        .and_then(|found| Encoding::for_label(&found[1]));
    let (source, _, is_malformed) = declared
        .map_or(UTF_8, Encoding::output_encoding)
        .decode(bytes);
    ensure!(!is_malformed, NOT_TEXT);
    let (page, mut text, mut headings, mut hidden_depth) = (
        Html::parse_document(&source),
        String::new(),
        Headings::new(),
        0,
    );
    for edge in page.tree.root().traverse() {
        let (Edge::Open(node) | Edge::Close(node)) = edge;
        let (is_open, name) = (
            matches!(edge, Edge::Open(_)),
            node.value()
                .as_element()
                .map_or("", |element| element.name()),
        );
        match (name, node.value().as_text()) {
            ("script" | "style" | "template" | "noscript", _) => {
                hidden_depth += if is_open { 1 } else { -1 }
            }
            _ if hidden_depth > 0 => {}
            (_, Some(words))
                if is_open
                    && node.ancestors().take(4).any(|ancestor| {
                        ancestor
                            .value()
                            .as_element()
                            .is_some_and(|ancestor| ancestor.name() == "pre")
                    }) =>
            {
                text += words
            }
            (_, Some(words)) if is_open => push_collapsed(&mut text, words),
            ("td" | "th", _) if !is_open => text.push('\t'),
            _ if BLOCK_ELEMENTS.split(' ').any(|block| block == name) && !text.ends_with('\n') => {
                text.push('\n')
            }
            _ => {}
        }
        if let ("h1" | "h2" | "h3" | "h4" | "h5" | "h6", Some(heading), true) =
            (name, ElementRef::wrap(node), is_open && hidden_depth == 0)
        {
            headings.push((
                text.len(),
                heading
                    .text()
                    .collect::<String>()
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" "),
            ));
        }
    }
    Ok(split_at_headings(&text, headings))
}

fn push_collapsed(text: &mut String, words: &str) {
    for c in words.chars() {
        if !c.is_ascii_whitespace() {
            text.push(c);
        } else if !text.ends_with(char::is_whitespace) {
            text.push(' ');
        }
    }
}

fn split_at_headings(text: &str, headings: Headings) -> Vec<Section> {
    let ends: Vec<usize> = headings
        .iter()
        .map(|(start, _)| *start)
        .chain([text.len()])
        .collect();
    let starts = [(0, None)].into_iter().chain(
        headings
            .into_iter()
            .map(|(start, words)| (start, Some(Place::Heading(words)))),
    );
    starts
        .zip(ends)
        .map(|((start, place), end)| Section {
            place,
            text: text[start..end].to_owned(),
        })
        .collect()
}
