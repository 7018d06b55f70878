//! Extracts the title and description of an HTML page.

use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8};
use html5ever::{ns, tendril::TendrilSink};
use scraper::{ElementRef, Html, HtmlTreeSink};

use crate::truncate;

/// Parsing stops after this long, because deeply nested tags or very many attributes take quadratic
/// time.
const PARSE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Page {
    pub title: Option<String>,
    pub description: Option<String>,
}

impl Page {
    /// Parses the page. `body` is called only if the content type is HTML or is missing.
    pub fn read(content_type: Option<&str>, body: impl FnOnce() -> Vec<u8>) -> Self {
        if content_type.is_some_and(|kind| !kind.to_ascii_lowercase().contains("html")) {
            return Self::default();
        }
        let (body, header_encoding) = (body(), content_type.and_then(charset));
        let mut html = parse(&body, header_encoding.unwrap_or(UTF_8));
        if let Some(page_encoding) = meta_charset(&html)
            .filter(|page_encoding| header_encoding.is_none() && *page_encoding != UTF_8)
        {
            html = parse(&body, page_encoding);
        }
        let normalize = |text: &str, limit| {
            Some(truncate(
                &text.split_whitespace().collect::<Vec<_>>().join(" "),
                limit,
            ))
            .filter(|text| !text.is_empty())
        };
        let title = elements(&html, "title")
            .next()
            .and_then(|title| normalize(&title.text().collect::<String>(), 300));
        Self {
            title: title.or_else(|| normalize(meta(&html, "property", "og:title")?, 300)),
            description: [("name", "description"), ("property", "og:description")]
                .into_iter()
                .find_map(|(key, name)| normalize(meta(&html, key, name)?, 1000)),
        }
    }
}

fn parse(body: &[u8], encoding: &'static Encoding) -> Html {
    let (text, started) = (encoding.decode(body).0, Instant::now());
    let mut parser =
        html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    let mut length = 0;
    let ends_piece = |_| {
        length += 1;
        length % 1024 == 0
    };
    text.split_inclusive(ends_piece)
        .take_while(|_| started.elapsed() < PARSE_TIMEOUT)
        .for_each(|piece| parser.process(piece.into()));
    parser.finish()
}

/// Finds the charset in a `Content-Type` value, as leniently as a browser does.
fn charset(content_type: &str) -> Option<&'static Encoding> {
    let lower_case = content_type.to_ascii_lowercase();
    let (_, rest) = lower_case.split_once("charset")?;
    Encoding::for_label(
        rest.split([';', '=', '"', '\'', ' '])
            .find(|word| !word.is_empty())?
            .as_bytes(),
    )
}

fn meta_charset(html: &Html) -> Option<&'static Encoding> {
    let named = elements(html, "meta")
        .find_map(|meta| Encoding::for_label(meta.attr("charset")?.as_bytes()));
    // A page whose `<meta>` tag could be parsed as UTF-8 is not UTF-16, whatever the tag says.
    // `output_encoding` maps UTF-16 to UTF-8.
    Some(
        named
            .or_else(|| charset(meta(html, "http-equiv", "content-type")?))?
            .output_encoding(),
    )
}

fn meta<'a>(html: &'a Html, key: &str, name: &str) -> Option<&'a str> {
    elements(html, "meta")
        .find(|meta| {
            meta.attr(key)
                .is_some_and(|value| value.eq_ignore_ascii_case(name))
        })?
        .attr("content")
}

/// Returns the HTML elements with this name. SVG elements are excluded, because SVG has its own
/// `<title>`.
fn elements<'a>(html: &'a Html, name: &'a str) -> impl Iterator<Item = ElementRef<'a>> {
    html.root_element()
        .descendent_elements()
        .filter(move |element| {
            element.value().name() == name && element.value().name.ns == ns!(html)
        })
}
