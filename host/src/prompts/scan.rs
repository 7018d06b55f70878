//! Finds the prompt files in the prompt folders, and reads each one.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;

use super::{Draft, PromptFile, json, markdown};
use crate::{
    config::Size,
    problem::{Flaw, Problem, Scan},
    protocol::PromptSpec,
    text,
};

type Parser = fn(&str) -> Result<Draft, Flaw>;

/// Blocks. The prompts come in a stable order: by folder, then by path. `on_path` hears of each
/// folder and each link on the way.
pub fn scan(folders: &[PathBuf], max_size: Size, on_path: &dyn Fn(&Path)) -> Scan<PromptFile> {
    let mut scan = Scan::default();
    for folder in folders.iter().filter(|folder| folder.exists()) {
        // People link prompts in from their dotfiles.
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false)
            .hidden(true)
            .follow_links(true)
            .sort_by_file_name(Ord::cmp);
        for entry in walk.build() {
            if let Ok(entry) = &entry
                && (entry.path_is_symlink() || entry.file_type().is_some_and(|kind| kind.is_dir()))
            {
                on_path(entry.path());
            }
            match entry {
                Err(error) => {
                    if let ignore::Error::WithPath { path, .. } = &error {
                        on_path(path);
                    }
                    scan.add(Err(Problem::new(folder, format!("skipped: {error}"))));
                }
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    if parser_for(entry.path()).is_some() {
                        scan.add(
                            read(entry.path(), max_size).map_err(|flaw| flaw.in_file(entry.path())),
                        );
                    }
                }
                Ok(_) => {}
            }
        }
    }
    scan
}

fn parser_for(path: &Path) -> Option<Parser> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "md" | "txt" => Some(markdown::parse),
        "json" => Some(json::parse),
        _ => None,
    }
}

fn read(path: &Path, max_size: Size) -> Result<PromptFile, Flaw> {
    let bytes = File::open(path)
        .and_then(|file| text::read_at_most(file, max_size.bytes()))
        .map_err(|error| Flaw::new(None, format!("cannot read it: {error}")))?
        .ok_or_else(|| Flaw::new(None, format!("it {}", max_size.exceeded("prompt_size"))))?;
    parse_file(path, &bytes)
}

pub fn parse_file(path: &Path, bytes: &[u8]) -> Result<PromptFile, Flaw> {
    let parse = parser_for(path).ok_or_else(|| Flaw::new(None, "it is not a prompt file"))?;
    let source = text::decode_lines(bytes).ok_or_else(|| Flaw::new(None, text::NOT_TEXT))?;
    let Draft {
        name,
        title,
        description,
        arguments,
        role,
        body,
    } = parse(&source)?;
    let name = name
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| name_of(path));
    let spec = PromptSpec {
        name,
        title,
        description,
        arguments,
    };
    Ok(PromptFile {
        path: path.to_owned(),
        spec,
        role,
        body,
    })
}

/// `review.md` and VS Code's `review.prompt.md` are both `review`.
fn name_of(path: &Path) -> String {
    let stem = Path::new(path.file_stem().unwrap_or_default());
    let is_vs_code = stem
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("prompt"));
    let name = if is_vs_code {
        stem.file_stem().unwrap_or_default()
    } else {
        stem.as_os_str()
    };
    name.to_string_lossy().into_owned()
}
