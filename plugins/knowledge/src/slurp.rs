//! Gives the text of whole documents, a page of the budget at a time.

use std::{collections::HashSet, path::Path, sync::Arc, time::Instant};

use anyhow::{Context as _, Result, ensure};
use parking_lot::Mutex;
use zmcp_plugin_api::{Context, json};

use crate::{
    Config, budget,
    documents::{Documents, Stamp, digest},
    extract::{self, EXTENSIONS, Place},
};

/// For the line with the cursor.
const FOOTER_TOKENS: usize = 40;

/// A cursor names a version of a file, and an offset in its text.
pub fn page(
    paths: &str,
    cursor: Option<&str>,
    config: &Config,
    context: &Context,
) -> Result<String> {
    let (started, documents) = (Instant::now(), Documents::scan(config)?);
    let files = choose(paths, &documents)?;
    let version = |path: &str| digest(&json!([path, documents.files[path]]));
    let find = |cursor: &str| {
        let (wanted, offset) = cursor.split_once('-')?;
        Some((
            files.iter().position(|path| version(path) == wanted)?,
            offset.parse().ok()?,
        ))
    };
    let stale =
        "The cursor is not of these files, or the file has changed since. Start again without it.";
    let (first, mut offset) = cursor.map_or(Some((0, 0)), find).context(stale)?;
    let (mut page, mut room) = (
        String::new(),
        config.max_content.saturating_sub(FOOTER_TOKENS),
    );
    for path in &files[first..] {
        let more = |offset| {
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
        room = room.saturating_sub(budget::tokens(&title) + 1);
        if !page.is_empty()
            && (room < FOOTER_TOKENS || started.elapsed().as_secs_f64() > config.wait_seconds)
        {
            return Ok(page + &more(0));
        }
        let text = text_of(path, documents.files[*path], config, context);
        let rest = text.get(offset..).context(stale)?;
        let shown = budget::fitting(rest, room.max(1));
        page = page + &title + shown;
        if shown.len() < rest.len() {
            return Ok(page + &more(offset + shown.len()));
        }
        page += "\n\n";
        (room, offset) = (room.saturating_sub(budget::tokens(shown)), 0);
    }
    Ok(page.trim_end().to_owned())
}

/// The documents that the paths name, each once.
fn choose<'a>(paths: &str, documents: &'a Documents) -> Result<Vec<&'a str>> {
    let named = |given: &str| {
        let as_written = documents.roots.iter().map(|root| root.join(given));
        let mut real: Vec<_> = (as_written.clone())
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        // A file in a Kubernetes volume is listed by its link.
        real.extend(as_written.filter(|path| !path.iter().any(|part| part == "..")));
        // A folder above the roots has them in it, but is not inside them.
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
    // A file's own name may have a semicolon.
    let mut chosen = named(paths);
    if chosen.is_empty() {
        for given in paths
            .split(';')
            .map(str::trim)
            .filter(|given| !given.is_empty())
        {
            let files = named(given);
            // The same words whether or not it exists.
            ensure!(
                !files.is_empty(),
                "`{}` names no document inside the roots {:?}. These are read, unless hidden or ignored: {EXTENSIONS}.",
                budget::line(given, 100),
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

fn text_of(path: &str, stamp: Stamp, config: &Config, context: &Context) -> Arc<str> {
    /// Otherwise each page of a long file would parse all of it again.
    static LAST: Mutex<Option<(String, Stamp, Arc<str>)>> = Mutex::new(None);
    if let Some((.., text)) = LAST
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
    LAST.lock()
        .insert((path.to_owned(), stamp, text.trim_end().into()))
        .2
        .clone()
}
