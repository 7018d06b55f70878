//! Markdown, AsciiDoc and HTML, by heading.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::bytes::Regex;
use zmcp_plugin_api::files::NOT_TEXT;

use super::{Place, Section};

/// Where each heading starts, and its words.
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
            (Event::End(TagEnd::Heading(_)), _) => is_in_heading = false,
            (Event::Text(words) | Event::Code(words), Some((_, heading))) if is_in_heading => {
                *heading += &words
            }
            _ => {}
        }
    }
    split(text, headings)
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
    split(text, headings)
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
    // It marks headings as Markdown does. The width is so large that no line is wrapped.
    let renderer = html2text::config::plain_no_decorate()
        .raw_mode(true)
        .link_footnotes(false)
        .allow_width_overflow();
    Ok(markdown(
        &renderer.string_from_read(source.as_bytes(), 1 << 20)?,
    ))
}

fn split(text: &str, headings: Headings) -> Vec<Section> {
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
