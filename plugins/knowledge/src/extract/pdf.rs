//! PDF, page by page.

use anyhow::{Context, Result, ensure};
use pdf_oxide::PdfDocument;

use super::{Place, Section, Text};

pub fn read(bytes: Vec<u8>) -> Result<Text> {
    let document = PdfDocument::from_bytes(bytes).context("it is damaged, or is not a PDF")?;
    ensure!(
        !document.is_encrypted() || document.is_authenticated(),
        "it is encrypted; save a copy with no password"
    );
    let mut text = Text::default();
    for page in 0..document.page_count().context("it is damaged")? {
        match document.extract_text(page) {
            Ok(own) => text.sections.push(Section {
                place: Some(Place::Page(page + 1)),
                text: without_blank_lines(&own),
            }),
            Err(error) => {
                _ = text
                    .damage
                    .get_or_insert_with(|| format!("page {} is damaged: {error}", page + 1))
            }
        }
    }
    Ok(text)
}

/// A page's layout leaves many, and they would cost tokens.
fn without_blank_lines(text: &str) -> String {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
