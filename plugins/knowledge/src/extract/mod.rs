//! Extracts a file's text as sections, each labelled with its page, slide, sheet or heading. The
//! parsers run in a separate process, because a damaged file may crash or hang them.

mod markup;
mod office;
mod pdf;

use std::{fmt, fs, path::Path, time::Duration};

use anyhow::{Context as _, Result, ensure};
use office_oxide::DocumentFormat;
use serde::{Deserialize, Serialize};
use zmcp_plugin_api::{Context, IsolationError, files, json, tool};

use crate::{Config, budget, documents::FileStamp};

pub const EXTENSIONS: &str = "pdf, doc, docx, ppt, pptx, xls, xlsx, md, adoc, txt, csv and html";

pub enum Format {
    Pdf,
    Office(DocumentFormat),
    Markdown,
    AsciiDoc,
    Html,
    Plain,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ExtractedText {
    pub sections: Vec<Section>,
    /// The reason that part of the text is missing, if any is.
    pub damage: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Section {
    pub place: Option<Place>,
    pub text: String,
}

/// The location of a section within its document, as shown in citations.
#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    Page(usize),
    Slide(usize),
    Sheet(String),
    Heading(String),
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        Some(
            match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
                "pdf" => Self::Pdf,
                office @ ("doc" | "docx" | "ppt" | "pptx" | "xls" | "xlsx") => {
                    Self::Office(DocumentFormat::from_extension(office)?)
                }
                "md" | "markdown" => Self::Markdown,
                "adoc" => Self::AsciiDoc,
                "html" | "htm" => Self::Html,
                "txt" | "csv" => Self::Plain,
                _ => return None,
            },
        )
    }
}

/// Extracts a file's text in an isolated worker. An [`IsolationError::Failed`] holds the reason
/// that the file is skipped.
pub fn read(
    path: &str,
    stamp: FileStamp,
    config: &Config,
    context: &Context,
) -> Result<ExtractedText, IsolationError> {
    if stamp.size > config.max_file_size {
        return Err(IsolationError::Failed(format!(
            "it is larger than the setting `max_file_size`, {} bytes",
            config.max_file_size
        )));
    }
    match context.isolate::<Result<ExtractedText, String>>(
        "extract",
        json!({ "path": path }),
        Duration::from_secs_f64(config.file_seconds),
    ) {
        Ok(read) => read.map_err(|reason| IsolationError::Failed(budget::one_line(&reason, 60))),
        Err(IsolationError::Failed(reason)) => Err(IsolationError::Failed(format!(
            "its reader {}",
            budget::one_line(&reason, 60)
        ))),
        Err(unavailable) => Err(unavailable),
    }
}

/// Extracts one file's text. A parse error is returned as data, so that the call itself fails only
/// if the parser crashes or hangs.
#[tool]
pub fn extract(path: String) -> serde_json::Value {
    json!(parse(Path::new(&path)).map_err(|error| format!("{error:#}")))
}

fn parse(path: &Path) -> Result<ExtractedText> {
    let (format, bytes) = (
        Format::of(path).context("it is not a document")?,
        fs::read(path)?,
    );
    let decode = |bytes: &[u8]| files::decode_lines(bytes).context(files::NOT_TEXT);
    let undamaged = |sections| ExtractedText {
        sections,
        damage: None,
    };
    let mut text = match format {
        Format::Pdf => pdf::read(bytes)?,
        Format::Office(format) => office::read(bytes, format)?,
        Format::Markdown => undamaged(markup::markdown(&decode(&bytes)?)),
        Format::AsciiDoc => undamaged(markup::asciidoc(&decode(&bytes)?)),
        Format::Html => undamaged(markup::html(&bytes)?),
        Format::Plain => undamaged(vec![Section {
            place: None,
            text: decode(&bytes)?,
        }]),
    };
    text.sections
        .retain(|section| !section.text.trim().is_empty());
    ensure!(
        !text.sections.is_empty(),
        text.damage.unwrap_or_else(|| "it has no text".to_owned())
    );
    Ok(text)
}

impl ExtractedText {
    /// Returns the notice to show if part of the document could not be read.
    pub fn damage_notice(&self) -> Option<String> {
        let reason = budget::one_line(self.damage.as_ref()?, 60);
        Some(format!("only partly read, as {reason}"))
    }
}

impl Place {
    pub fn title(&self) -> Option<&str> {
        if let Self::Sheet(title) | Self::Heading(title) = self {
            Some(title)
        } else {
            None
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Page(number) => write!(f, "page {number}"),
            Self::Slide(number) => write!(f, "slide {number}"),
            Self::Sheet(name) => write!(f, "sheet \"{}\"", budget::one_line(name, 30)),
            Self::Heading(text) => write!(f, "heading \"{}\"", budget::one_line(text, 30)),
        }
    }
}
