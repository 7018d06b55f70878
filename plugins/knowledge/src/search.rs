//! Runs a search, and formats the results to fit the token budget.

use anyhow::Result;
use zmcp_plugin_api::Context;

use crate::{
    Config, budget,
    documents::Documents,
    extract::EXTENSIONS,
    index::{Manifest, Passage, is_current},
    update::{self, IndexManager},
};

const MAX_PASSAGES: usize = 20;
/// The tokens reserved for the last line, which says how to see more results.
const FOOTER_TOKENS: usize = 30;

pub fn run(query: &str, skip: usize, config: &Config, context: &Context) -> Result<String> {
    let mut documents = Documents::scan(config)?;
    let manager = IndexManager::of(&documents, config, context);
    let mut search = || {
        let snapshot = manager.catch_up(&mut documents, config, context)?;
        let found = snapshot
            .as_ref()
            .map(|snapshot| snapshot.search(query, skip, MAX_PASSAGES))
            .transpose()
            .inspect_err(|_| manager.discard());
        anyhow::Ok(found.map(|found| (snapshot, found.unwrap_or_default())))
    };
    // A failed search discards the index, so retry once on the rebuilt index.
    let (snapshot, (passages, count)) = search()?.or_else(|_| search()?)?;
    let empty_manifest = Manifest::new();
    let manifest = snapshot
        .as_ref()
        .map_or(&empty_manifest, |snapshot| &snapshot.manifest);
    let (mut text, skipped) = (
        partial_note(manifest, &documents),
        skipped_note(manifest, &documents, config.max_content / 3),
    );
    let (mut tokens_left, mut next, mut has_hit) = (
        config.max_content.saturating_sub(
            budget::estimate_tokens(&text) + budget::estimate_tokens(&skipped) + FOOTER_TOKENS,
        ),
        skip,
        false,
    );
    for passage in &passages {
        // The index may be out of date. Do not show passages of files that have since been deleted,
        // changed or ignored.
        if documents
            .files
            .get(&passage.path)
            .is_some_and(|stamp| is_current(manifest, &passage.path, stamp))
        {
            let Some(entry) = format_passage(next + 1, passage, tokens_left, !has_hit) else {
                break;
            };
            (tokens_left, has_hit) = (
                tokens_left.saturating_sub(budget::estimate_tokens(&entry)),
                true,
            );
            text += &entry;
        }
        next += 1;
    }
    if documents.files.is_empty() {
        text += &format!(
            "There are no documents in {:?}. These are read: {EXTENSIONS}.\n",
            documents.roots
        );
    } else if count > next {
        text += &format!(
            "[{} more passages match. To see them, search again with skip = {next}.]\n",
            count - next
        );
    } else if !has_hit {
        text += if skip == 0 {
            "No passage matches. Try other words.\n"
        } else {
            "No more passages match.\n"
        };
    }
    Ok((text + &skipped).trim_end().to_owned())
}

/// Formats a passage under a line that cites its source. If it does not fit in `tokens_left`, the
/// first passage is truncated, and for any other this returns `None`.
fn format_passage(
    rank: usize,
    Passage { path, place, text }: &Passage,
    tokens_left: usize,
    is_first: bool,
) -> Option<String> {
    let place = place
        .as_ref()
        .map(|place| format!(", {place}"))
        .unwrap_or_default();
    let source = format!("[{rank}] {}{place}\n", path.replace(char::is_control, " "));
    let shown = budget::prefix_within(
        text,
        tokens_left.saturating_sub(budget::estimate_tokens(&source) + 2),
    );
    let is_whole = shown.len() == text.len();
    (is_whole || is_first)
        .then(|| format!("{source}{shown}{}\n\n", if is_whole { "" } else { "…" }))
}

fn partial_note(manifest: &Manifest, documents: &Documents) -> String {
    match update::unindexed(manifest, documents).count() {
        0 => String::new(),
        missing => format!(
            "This answer is partial: {missing} of {} documents are still being indexed. Search again soon.\n\n",
            documents.files.len()
        ),
    }
}

fn skipped_note(manifest: &Manifest, documents: &Documents, mut tokens_left: usize) -> String {
    let unread = manifest
        .iter()
        .filter_map(|(path, indexed)| Some((path, indexed.problem.as_ref()?)))
        .filter(|(path, _)| documents.files.contains_key(*path));
    let mut skipped: Vec<_> = documents
        .problems
        .iter()
        .map(|(path, reason)| (path, reason))
        .chain(unread)
        .collect();
    skipped.sort();
    let mut note = String::new();
    for (shown, (path, reason)) in skipped.iter().enumerate() {
        let line = format!(
            "\nSkipped {}: {reason}",
            path.replace(char::is_control, " ")
        );
        let Some(left) = tokens_left
            .checked_sub(budget::estimate_tokens(&line))
            .filter(|left| *left > FOOTER_TOKENS)
        else {
            return note
                + &format!(
                    "\n{} more files were skipped. knowledge_slurp names each in its folder.",
                    skipped.len() - shown
                );
        };
        (note, tokens_left) = (note + &line, left);
    }
    note
}
