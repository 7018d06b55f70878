//! Decides which files in a prompt folder are prompts. A collection that others have published also has
//! documentation, licences and the supporting files of its skills.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use zmcp_common::problem::{Flaw, Problem};

/// Claude Code's plugins and marketplaces have this folder.
pub const PLUGIN_MANIFESTS: &str = ".claude-plugin";
/// A plugin of Claude Code may have this file and no prompt at all.
const PLUGIN_HOOKS: &str = "hooks/hooks.json";

const READMES: [&str; 2] = ["README", "Readme"];
const LICENCES: [&str; 3] = ["COPYING", "LICENCE", "LICENSE"];
/// Case counts, since `changelog.md` may well be a prompt. The last is fabric's index.
const OTHER_DOCUMENTATION: [&str; 4] = [
    "CHANGELOG",
    "CODE_OF_CONDUCT",
    "CONTRIBUTING",
    "pattern_explanations",
];

/// Where Claude Code, Gemini CLI and VS Code keep prompts.
const PROMPT_FOLDERS: [&str; 3] = ["agents", "commands", "prompts"];
/// VS Code's, as in `review.prompt.md`.
const PROMPT_SUFFIXES: [&str; 4] = ["agent", "chatmode", "instructions", "prompt"];

pub struct Selection {
    pub prompts: Vec<PathBuf>,
    /// For each published collection, the files that are taken for a part of its project.
    pub left_out: BTreeMap<PathBuf, Vec<PathBuf>>,
}

/// `files` are all the files under `root`, relative to it. Blocks.
pub fn select(root: &Path, files: &[PathBuf], can_parse: impl Fn(&Path) -> bool) -> Selection {
    let folders_with = |is_wanted: &dyn Fn(&Path) -> bool| -> HashSet<&Path> {
        let wanted = files.iter().filter(|file| is_wanted(file));
        wanted.filter_map(|file| file.parent()).collect()
    };
    let (skills, patterns) = (folders_with(&is_skill), folders_with(&is_pattern));
    let is_supporting = |file: &Path| {
        !is_skill(file) && folders_above(file).any(|folder| skills.contains(folder))
            || file.parent().is_some_and(|own| patterns.contains(own)) && is_beside_patterns(file)
            || file.ends_with(PLUGIN_HOOKS)
    };
    let candidates = files
        .iter()
        .filter(|file| can_parse(file) && !is_documentation(file) && !is_supporting(file));

    // For each folder, how many of the files under it are in a standard place, and how many are not.
    let mut counts = BTreeMap::<&Path, [usize; 2]>::new();
    for file in candidates.clone() {
        for folder in folders_above(file) {
            counts.entry(folder).or_default()[usize::from(!is_standard(file, folder))] += 1;
        }
    }
    let with_readme = folders_with(&|file| is_called(file, &READMES));
    let with_licence = folders_with(&|file| is_called(file, &LICENCES));
    counts.retain(|folder, &mut [standard, other]| {
        let is_published = with_readme.contains(folder) && with_licence.contains(folder);
        is_published && standard > other
            || standard > 0 && root.join(folder).join(PLUGIN_MANIFESTS).is_dir()
    });

    let (mut prompts, mut left_out) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for file in candidates.cloned() {
        let excluding = folders_above(&file)
            .filter(|folder| counts.contains_key(folder) && !is_standard(&file, folder));
        match excluding.last().map(Path::to_owned) {
            Some(collection) => left_out.entry(collection).or_default().push(file),
            None => prompts.push(file),
        }
    }
    Selection { prompts, left_out }
}

pub fn is_documentation(file: &Path) -> bool {
    [&READMES[..], &LICENCES, &OTHER_DOCUMENTATION]
        .iter()
        .any(|names| is_called(file, names))
}

pub fn is_skill(file: &Path) -> bool {
    has_name(file, "SKILL.md")
}

/// fabric keeps each of its patterns as `NAME/system.md`.
pub fn is_pattern(file: &Path) -> bool {
    has_name(file, "system.md") && file.parent() != Some(Path::new(""))
}

pub fn is_for_vs_code(file: &Path) -> bool {
    let stem = Path::new(file.file_stem().unwrap_or_default());
    (stem.extension()).is_some_and(|suffix| {
        PROMPT_SUFFIXES
            .iter()
            .any(|own| suffix.eq_ignore_ascii_case(own))
    })
}

/// fabric reads none of these.
fn is_beside_patterns(file: &Path) -> bool {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    stem == "readme" || stem == "user" || stem.starts_with("user_")
}

/// Whether a file is where a client would look for a prompt in the collection at `folder`.
fn is_standard(file: &Path, folder: &Path) -> bool {
    let within = file.strip_prefix(folder).ok().and_then(Path::parent);
    is_skill(file)
        || is_pattern(file)
        || is_for_vs_code(file)
        || (within.into_iter().flatten()).any(|part| PROMPT_FOLDERS.iter().any(|own| part == *own))
}

fn folders_above(file: &Path) -> impl Iterator<Item = &Path> {
    file.ancestors().skip(1)
}

fn has_name(file: &Path, name: &str) -> bool {
    (file.file_name()).is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// `README.de.md` is called `README`, and `LICENSE-MIT` is called `LICENSE`.
fn is_called(file: &Path, names: &[&str]) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    (name.split(['.', '-']).next()).is_some_and(|start| names.contains(&start))
}

/// Clients keep a project's prompts and skills in hidden folders, which zmcp does not enter. Returns a warning
/// for each of these that `root` has. Blocks.
pub fn hidden_folders<'a>(
    root: &'a Path,
    kinds: &'a [&str],
    served: &'a [PathBuf],
) -> impl Iterator<Item = Problem> + 'a {
    let of_clients = [".agents", ".claude", ".gemini", ".github"].into_iter();
    let folders = of_clients
        .flat_map(move |client| kinds.iter().map(move |kind| root.join(client).join(kind)));
    let message = "it is in a hidden folder, and so is not served; to serve it, name it as a folder of its own";
    (folders.filter(|folder| folder.is_dir() && !served.contains(folder)))
        .map(move |folder| Flaw::warning(None, message).in_file(folder))
}
