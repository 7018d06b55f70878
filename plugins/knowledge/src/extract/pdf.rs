//! Splits a PDF into one section for each page.

use anyhow::{Context, Result, ensure};
use pdf_oxide::PdfDocument;

use super::{ExtractedText, Place, Section};

pub fn read(bytes: Vec<u8>) -> Result<ExtractedText> {
    let document = PdfDocument::from_bytes(bytes).context("it is damaged, or is not a PDF")?;
    ensure!(
        !document.is_encrypted() || document.is_authenticated(),
        "it is encrypted; save a copy with no password"
    );
    let mut text = ExtractedText::default();
    for page in 0..document.page_count().context("it is damaged")? {
        match document.extract_text(page) {
            Ok(page_text) => text.sections.push(Section {
                place: Some(Place::Page(page + 1)),
                text: without_blank_lines(&page_text),
            }),
            Err(error) => {
                _ = text
                    .damage
                    .get_or_insert_with(|| format!("page {} is damaged: {error}", page + 1))
            }
        }
    }
    ensure!(
        !text.sections.is_empty(),
        "it is damaged: none of its pages can be read"
    );
    let blank: Vec<String> = text
        .sections
        .iter()
        .filter(|page| page.text.is_empty())
        .filter_map(|page| Some(page.place.as_ref()?.to_string()))
        .collect();
    ensure!(
        blank.len() < text.sections.len(),
        "it has no text; if it is a scan, run OCR on it"
    );
    // List blank pages in the text, not in `damage`. Every search result repeats the damage
    // notices, and would then have one for each book with a blank page.
    if !blank.is_empty() {
        text.sections.push(Section {
            place: None,
            text: format!("[Blank or scanned: {}]", blank.join(", ")),
        });
    }
    Ok(text)
}

/// Trims each line and removes the blank ones. Page layout produces many, and they would waste
/// tokens.
fn without_blank_lines(text: &str) -> String {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
