//! Finds the prompt files in the prompt folders, and reads each one.

use std::{
    collections::HashMap,
    fs::File,
    mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::WalkBuilder;
use zmcp_common::{
    os::{self, Fingerprint},
    problem::{Flaw, Problem, Scan},
    text,
    units::Size,
};
use zmcp_config::Config;
use zmcp_plugin_api::files::{has_hidden_name, is_hidden};
use zmcp_protocol::PromptSpec;

use super::{Draft, PromptFile, json};

type Parser = fn(&str) -> Result<Draft, Flaw>;

/// Remembers the last scan, so that the next parses only the files that have changed.
#[derive(Default)]
pub struct PromptFolders(HashMap<PathBuf, (Option<Fingerprint>, Arc<PromptFile>)>);

impl PromptFolders {
    /// Blocks. The prompts come in a stable order: by folder, then by path. `on_path` is called with
    /// each folder and each link on the way. A file that `may_have_changed` is parsed again even if its
    /// size and dates are the same.
    pub fn scan(
        &mut self,
        config: &Config,
        may_have_changed: &dyn Fn(&Path) -> bool,
        on_path: &dyn Fn(&Path),
    ) -> Scan<Arc<PromptFile>> {
        let (earlier, private) = (mem::take(&mut self.0), config.private_files());
        let mut load = |path: &Path| {
            let fingerprint = Fingerprint::at(path);
            let prompt = match earlier.get(path) {
                Some((seen, prompt)) if *seen == fingerprint && !may_have_changed(path) => {
                    prompt.clone()
                }
                _ if private.contains(&os::real_path(path)) => {
                    return Err(Problem::new(
                        path,
                        "skipped: it is zmcp's config, audit log or stored secrets",
                    ));
                }
                known => {
                    let prompt =
                        read(path, config.limits.prompt_size).map_err(|flaw| flaw.in_file(path))?;
                    let same = known
                        .map(|(_, known)| known)
                        .filter(|known| known.is_same_as(&prompt));
                    same.cloned().unwrap_or_else(|| Arc::new(prompt))
                }
            };
            self.0
                .insert(path.to_owned(), (fingerprint, prompt.clone()));
            Ok(prompt)
        };
        let mut scan = Scan::default();
        for folder in config
            .folders
            .prompts
            .iter()
            .filter(|folder| folder.exists())
        {
            // Follow symlinks, because people link prompts in from their dotfiles.
            let mut walk = WalkBuilder::new(folder);
            walk.standard_filters(false)
                .filter_entry(|entry| !is_hidden(entry.path()))
                .follow_links(true)
                .sort_by_file_name(Ord::cmp);
            for entry in walk.build() {
                if let Ok(entry) = &entry
                    && (entry.path_is_symlink()
                        || entry.file_type().is_some_and(|kind| kind.is_dir()))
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
                            scan.add(load(entry.path()));
                        }
                    }
                    Ok(_) => {}
                }
            }
        }
        scan
    }

    /// Blocks. Whether a change at this path, inside a prompt folder, can change what is served.
    pub fn is_affected_by(path: &Path) -> bool {
        !has_hidden_name(path) && (parser_for(path).is_some() || path.is_dir() || path.is_symlink())
    }
}

fn parser_for(path: &Path) -> Option<Parser> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        #[cfg(feature = "markdown-prompts")]
        "md" | "txt" => Some(super::markdown::parse),
        #[cfg(not(feature = "markdown-prompts"))]
        "md" | "txt" => Some(|_| {
            Err(Flaw::new(
                None,
                "it needs the `markdown-prompts` feature of the zmcp crate",
            ))
        }),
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
        other: Default::default(),
    };
    Ok(PromptFile::new(path, spec, role, body))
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
