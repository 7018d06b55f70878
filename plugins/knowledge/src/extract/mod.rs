//! Turns a file into text, with the place of each part. The parsers run in isolation, since a
//! damaged file may crash one or hang it.

mod markup;
mod office;
mod pdf;

use std::{fmt, fs, path::Path, time::Duration};

use anyhow::{Context as _, Result, ensure};
use office_oxide::DocumentFormat;
use serde::{Deserialize, Serialize};
use zmcp_plugin_api::{Context, IsolationError, files, json, tool};

use crate::{Config, budget, documents::Stamp};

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
pub struct Text {
    pub sections: Vec<Section>,
    /// Why some of it is missing.
    pub damage: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Section {
    pub place: Option<Place>,
    pub text: String,
}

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

/// The error is why the file is skipped.
pub fn read(
    path: &str,
    stamp: Stamp,
    config: &Config,
    context: &Context,
) -> Result<Text, IsolationError> {
    if stamp.size > config.max_file_size {
        return Err(IsolationError::Failed(format!(
            "it is larger than the setting `max_file_size`, {} bytes",
            config.max_file_size
        )));
    }
    match context.isolate::<Result<Text, String>>(
        "extract",
        json!({ "path": path }),
        Duration::from_secs_f64(config.file_seconds),
    ) {
        Ok(read) => read.map_err(|reason| IsolationError::Failed(budget::line(&reason, 60))),
        Err(IsolationError::Failed(reason)) => Err(IsolationError::Failed(format!(
            "its reader {}",
            budget::line(&reason, 60)
        ))),
        Err(unavailable) => Err(unavailable),
    }
}

/// Reads one file. Its own failure is data, so that only a crash or a hang is an error.
#[tool]
pub fn extract(path: String) -> serde_json::Value {
    json!(parse(Path::new(&path)).map_err(|error| format!("{error:#}")))
}

fn parse(path: &Path) -> Result<Text> {
    let (format, bytes) = (
        Format::of(path).context("it is not a document")?,
        fs::read(path)?,
    );
    let decode = |bytes: &[u8]| files::decode_lines(bytes).context(files::NOT_TEXT);
    let whole = |sections| Text {
        sections,
        damage: None,
    };
    let mut text = match format {
        Format::Pdf => pdf::read(bytes)?,
        Format::Office(format) => office::read(bytes, format)?,
        Format::Markdown => whole(markup::markdown(&decode(&bytes)?)),
        Format::AsciiDoc => whole(markup::asciidoc(&decode(&bytes)?)),
        Format::Html => whole(markup::html(&bytes)?),
        Format::Plain => whole(vec![Section {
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

impl Text {
    /// Returns the notice to show if part of the document could not be read.
    pub fn damage_notice(&self) -> Option<String> {
        let reason = budget::line(self.damage.as_ref()?, 60);
        Some(format!("only partly read, as {reason}"))
    }
}

impl Place {
    pub fn words(&self) -> Option<&str> {
        if let Self::Sheet(words) | Self::Heading(words) = self {
            Some(words)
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
            Self::Sheet(name) => write!(f, "sheet \"{}\"", budget::line(name, 30)),
            Self::Heading(text) => write!(f, "heading \"{}\"", budget::line(text, 30)),
        }
    }
}
