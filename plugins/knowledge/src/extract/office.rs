//! Splits Word files by heading, PowerPoint files by slide, and Excel files by sheet.

use std::io::Cursor;

use anyhow::{Result, anyhow};
use office_oxide::{
    Document, DocumentFormat, DocumentIR,
    ir::{self, Element},
};

use super::{ExtractedText, Place, Section};

pub fn read(bytes: Vec<u8>, format: DocumentFormat) -> Result<ExtractedText> {
    let document = Document::from_reader(Cursor::new(bytes), format)
        .map_err(|error| anyhow!("it is damaged or encrypted: {error}"))?;
    let (mut sections, mut headers_and_notes) = (Vec::new(), Vec::new());
    for (number, section) in (1..).zip(document.to_ir().sections) {
        match document.format() {
            DocumentFormat::Ppt | DocumentFormat::Pptx => {
                sections.push(render(Some(Place::Slide(number)), section))
            }
            DocumentFormat::Xls | DocumentFormat::Xlsx => sections.push(sheet(&document, section)),
            _ => headers_and_notes.push(add_by_heading(section, &mut sections)),
        }
    }
    sections.extend(headers_and_notes);
    let damage = document
        .damage()
        .into_iter()
        .find(|damage| damage.is_loss());
    Ok(ExtractedText {
        sections,
        damage: damage.map(|damage| format!("it is damaged: {damage}")),
    })
}

/// office_oxide's format-independent representation (`DocumentIR`) truncates an xlsx sheet after
/// this many rows, and does not report that as damage.
const MAX_IR_ROWS: usize = 10_000;

fn sheet(document: &Document, section: ir::Section) -> Section {
    let whole = document.as_xlsx().and_then(|book| {
        let index = book.worksheets.iter().position(|sheet| {
            Some(&sheet.name) == section.title.as_ref() && sheet.rows.len() > MAX_IR_ROWS
        })?;
        book.sheet_plain_text(index)
    });
    let place = section.title.clone().map(Place::Sheet);
    match whole {
        Some(text) => Section { place, text },
        None => render(place, section),
    }
}

/// Splits one section of a Word file at its headings, and appends the parts to `sections`. Returns
/// the section's headers, footers, footnotes and endnotes, which belong under no heading.
fn add_by_heading(mut whole: ir::Section, sections: &mut Vec<Section>) -> Section {
    let heading_of = |element: &Element| {
        if let Element::Heading(heading) = element {
            Some(ir::inline_to_text(&heading.content))
        } else {
            None
        }
    };
    let (notes, body): (Vec<_>, Vec<_>) = whole
        .elements
        .drain(..)
        .partition(|element| matches!(element, Element::Footnote(_) | Element::Endnote(_)));
    for part in body.chunk_by(|_, next| heading_of(next).is_none()) {
        // Text after a Word section break still belongs under the previous heading.
        let place = heading_of(&part[0])
            .map(Place::Heading)
            .or_else(|| sections.last()?.place.clone());
        sections.push(render(
            place,
            ir::Section {
                elements: part.to_vec(),
                ..Default::default()
            },
        ));
    }
    render(
        None,
        ir::Section {
            title: None,
            elements: notes,
            ..whole
        },
    )
}

fn render(place: Option<Place>, section: ir::Section) -> Section {
    Section {
        place,
        text: DocumentIR {
            sections: vec![section],
            ..Default::default()
        }
        .plain_text(),
    }
}
