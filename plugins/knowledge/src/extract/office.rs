//! Word by heading, PowerPoint by slide, and Excel by sheet.

use std::io::Cursor;

use anyhow::{Context, Result};
use office_oxide::{
    Document, DocumentFormat, DocumentIR,
    ir::{self, Element},
};

use super::{Place, Section, Text};

pub fn read(bytes: Vec<u8>, format: DocumentFormat) -> Result<Text> {
    let document =
        Document::from_reader(Cursor::new(bytes), format).context("it is damaged or encrypted")?;
    let mut sections = Vec::new();
    for (number, section) in (1..).zip(document.to_ir().sections) {
        match document.format() {
            DocumentFormat::Ppt | DocumentFormat::Pptx => {
                sections.push(render(Some(Place::Slide(number)), section))
            }
            DocumentFormat::Xls | DocumentFormat::Xlsx => {
                sections.push(render(section.title.clone().map(Place::Sheet), section))
            }
            _ => add_by_heading(section, &mut sections),
        }
    }
    let damage = document
        .damage()
        .into_iter()
        .find(|damage| damage.is_loss());
    Ok(Text {
        sections,
        damage: damage.map(|damage| format!("it is damaged: {damage}")),
    })
}

fn add_by_heading(mut whole: ir::Section, sections: &mut Vec<Section>) {
    let heading_of = |element: &Element| {
        if let Element::Heading(heading) = element {
            Some(ir::inline_to_text(&heading.content))
        } else {
            None
        }
    };
    // A footnote is not under the last heading, though it comes after it.
    let (notes, body): (Vec<_>, Vec<_>) = whole
        .elements
        .drain(..)
        .partition(|element| matches!(element, Element::Footnote(_) | Element::Endnote(_)));
    for part in body.chunk_by(|_, next| heading_of(next).is_none()) {
        sections.push(render(
            heading_of(&part[0]).map(Place::Heading),
            ir::Section {
                elements: part.to_vec(),
                ..Default::default()
            },
        ));
    }
    // With the headers and footers.
    sections.push(render(
        None,
        ir::Section {
            title: None,
            elements: notes,
            ..whole
        },
    ));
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
