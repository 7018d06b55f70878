//! Turns one file into a prompt.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use zmcp_common::{problem::Flaw, text, units::Size};
use zmcp_protocol::PromptSpec;

use super::{Draft, PromptFile, json, layout};
use crate::unique_names::without_spaces;

/// What a Markdown file's name says about its placeholders.
#[derive(PartialEq)]
pub enum Dialect {
    Plain,
    /// A `SKILL.md`, in this folder.
    Skill(PathBuf),
    /// One of fabric's patterns.
    Pattern,
    VsCode,
}

type Parser = fn(&str, &Dialect) -> Result<Draft, Flaw>;

pub fn can_parse(path: &Path) -> bool {
    parser_for(path).is_some()
}

/// `relative` is the file's path in the prompt folder `root`. Blocks.
pub fn read(root: &Path, relative: &Path, max_size: Size) -> Result<PromptFile, Flaw> {
    let bytes = File::open(root.join(relative))
        .and_then(|file| text::read_at_most(file, max_size.bytes()))
        .map_err(|error| Flaw::new(None, format!("cannot read it: {error}")))?
        .ok_or_else(|| Flaw::new(None, format!("it {}", max_size.exceeded("prompt_size"))))?;
    parse_file(root, relative, &bytes)
}

pub fn parse_file(root: &Path, relative: &Path, bytes: &[u8]) -> Result<PromptFile, Flaw> {
    let path = root.join(relative);
    let parse = parser_for(&path).ok_or_else(|| Flaw::new(None, "it is not a prompt file"))?;
    let source = text::decode_lines(bytes).ok_or_else(|| Flaw::new(None, text::NOT_TEXT))?;
    let folder = path.parent().unwrap_or(root);
    let (dialect, own_name) = if layout::is_skill(relative) {
        (Dialect::Skill(folder.to_owned()), folder.file_name())
    } else if layout::is_pattern(relative) {
        (Dialect::Pattern, folder.file_name())
    } else if layout::is_for_vs_code(relative) {
        (Dialect::VsCode, stem_of(&path))
    } else {
        (Dialect::Plain, stem_of(&path))
    };
    let draft = parse(&source, &dialect)?;
    let (name, title) = match draft.name.filter(|name| !name.is_empty()) {
        Some(name) if !name.contains(char::is_whitespace) => (name, draft.title),
        words => (
            without_spaces(&own_name.unwrap_or_default().to_string_lossy()),
            draft.title.or(words),
        ),
    };
    let spec = PromptSpec {
        name,
        title,
        description: draft.description,
        arguments: draft.arguments,
        other: Default::default(),
    };
    Ok(PromptFile::new(
        path,
        spec,
        draft.role,
        draft.body.into(),
        draft.warning,
    ))
}

fn parser_for(path: &Path) -> Option<Parser> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        #[cfg(feature = "markdown-prompts")]
        "md" | "txt" => Some(super::markdown::parse),
        #[cfg(not(feature = "markdown-prompts"))]
        "md" | "txt" => Some(|_, _| Err(Flaw::new(None, super::NEEDS_MARKDOWN))),
        "json" => Some(json::parse),
        "toml" => Some(super::gemini::parse),
        _ => None,
    }
}

/// `review.md` and VS Code's `review.prompt.md` are both `review`.
fn stem_of(path: &Path) -> Option<&std::ffi::OsStr> {
    let stem = Path::new(path.file_stem()?);
    match stem.extension() {
        Some(suffix) if suffix.eq_ignore_ascii_case("prompt") => stem.file_stem(),
        _ => Some(stem.as_os_str()),
    }
}
