//! Returns the full text of documents, in pages that each fit the token budget.

use std::{collections::HashSet, path::Path, sync::Arc, time::Instant};

use anyhow::{Context as _, Result, ensure};
use parking_lot::Mutex;
use zmcp_plugin_api::{Context, json};

use crate::{
    Config, budget,
    documents::{Documents, FileStamp, digest},
    extract::{self, EXTENSIONS, Place},
};

/// The tokens reserved for the last line, which holds the cursor.
const FOOTER_TOKENS: usize = 40;

/// Returns one page of the documents that `paths` names. A cursor has the form `HASH-OFFSET`: the
/// hash identifies one version of a file, and the offset is a byte position in its text.
pub fn read_page(
    paths: &str,
    cursor: Option<&str>,
    config: &Config,
    context: &Context,
) -> Result<String> {
    let (started, documents) = (Instant::now(), Documents::scan(config)?);
    let files = select_documents(paths, &documents)?;
    let version = |path: &str| digest(&json!([path, documents.files[path]]));
    let parse_cursor = |cursor: &str| {
        let (wanted, offset) = cursor.split_once('-')?;
        Some((
            files.iter().position(|path| version(path) == wanted)?,
            offset.parse().ok()?,
        ))
    };
    let stale =
        "The cursor is not of these files, or the file has changed since. Start again without it.";
    let (first, mut offset) = cursor.map_or(Some((0, 0)), parse_cursor).context(stale)?;
    let (mut page, mut tokens_left) = (
        String::new(),
        config.max_content.saturating_sub(FOOTER_TOKENS),
    );
    for path in &files[first..] {
        let footer = |offset| {
            format!(
                "\n[There is more. To read on, call again with cursor = \"{}-{offset}\".]",
                version(path)
            )
        };
        let title = format!(
            "=== {}{} ===\n",
            path.replace(char::is_control, " "),
            if offset > 0 { " (continued)" } else { "" }
        );
        tokens_left = tokens_left.saturating_sub(budget::estimate_tokens(&title) + 1);
        if !page.is_empty()
            && (tokens_left < FOOTER_TOKENS
                || started.elapsed().as_secs_f64() > config.wait_seconds)
        {
            return Ok(page + &footer(0));
        }
        let text = document_text(path, documents.files[*path], config, context);
        let rest = text.get(offset..).context(stale)?;
        let shown = budget::prefix_within(rest, tokens_left.max(1));
        page = page + &title + shown;
        if shown.len() < rest.len() {
            return Ok(page + &footer(offset + shown.len()));
        }
        page += "\n\n";
        (tokens_left, offset) = (
            tokens_left.saturating_sub(budget::estimate_tokens(shown)),
            0,
        );
    }
    Ok(page.trim_end().to_owned())
}

/// Returns the documents that the `;`-separated `paths` name, without duplicates.
fn select_documents<'a>(paths: &str, documents: &'a Documents) -> Result<Vec<&'a str>> {
    let documents_at = |given: &str| {
        let as_written = documents.roots.iter().map(|root| root.join(given));
        let mut real: Vec<_> = (as_written.clone())
            .filter_map(|path| zmcp_plugin_api::files::canonical(&path).ok())
            .collect();
        // Try the path as written too, because a file in a Kubernetes volume is listed under its
        // symlink's path, not its canonical one.
        real.extend(as_written.filter(|path| !path.iter().any(|part| part == "..")));
        // Reject a path outside the roots, even if it is a parent folder that contains them.
        if !real
            .iter()
            .any(|real| documents.roots.iter().any(|root| real.starts_with(root)))
        {
            return Vec::new();
        }
        let mut files: Vec<&str> = documents
            .files
            .keys()
            .map(String::as_str)
            .filter(|file| real.iter().any(|real| Path::new(file).starts_with(real)))
            .collect();
        files.sort_unstable();
        files
    };
    // Try the whole string as one path first, because a file name may contain a semicolon.
    let mut chosen = documents_at(paths);
    if chosen.is_empty() {
        for given in paths
            .split(';')
            .map(str::trim)
            .filter(|given| !given.is_empty())
        {
            let files = documents_at(given);
            // Use the same message whether or not the path exists, so that it reveals nothing about
            // other files.
            ensure!(
                !files.is_empty(),
                "`{}` names no document inside the roots {:?}. These are read, unless hidden or ignored: {EXTENSIONS}.",
                budget::one_line(given, 100),
                documents.roots
            );
            chosen.extend(files);
        }
    }
    let mut seen = HashSet::new();
    chosen.retain(|file| seen.insert(*file));
    ensure!(
        !chosen.is_empty(),
        "There is no document to read. Name a file or a folder."
    );
    Ok(chosen)
}

fn document_text(path: &str, stamp: FileStamp, config: &Config, context: &Context) -> Arc<str> {
    /// Caches the last document's text, so that a long file is not parsed again for each page.
    static LAST_DOCUMENT: Mutex<Option<(String, FileStamp, Arc<str>)>> = Mutex::new(None);
    if let Some((.., text)) = LAST_DOCUMENT
        .lock()
        .as_ref()
        .filter(|last| last.0 == path && last.1 == stamp)
    {
        return text.clone();
    }
    let (notice, sections) = match extract::read(path, stamp, config, context) {
        Ok(text) => (text.damage_notice(), text.sections),
        Err(reason) => return format!("[Skipped: {reason}]").into(),
    };
    let mut text = String::new();
    for section in sections {
        if let Some(place) = section
            .place
            .filter(|place| !matches!(place, Place::Heading(_)))
        {
            text += &format!("[{place}]\n");
        }
        text = text + section.text.trim_matches('\n').trim_end() + "\n\n";
    }
    if let Some(mut notice) = notice {
        notice[..1].make_ascii_uppercase();
        text += &format!("[{notice}]");
    }
    LAST_DOCUMENT
        .lock()
        .insert((path.to_owned(), stamp, text.trim_end().into()))
        .2
        .clone()
}
