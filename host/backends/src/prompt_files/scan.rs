//! Finds the prompt files in the prompt folders, reads those that have changed, and names them.

use std::{
    collections::HashMap,
    iter, mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::WalkBuilder;
use zmcp_common::{
    os::{self, Fingerprint},
    problem::{Flaw, Problem, Scan},
};
use zmcp_config::Config;
use zmcp_plugin_api::files::{has_hidden_name, is_hidden};

use super::{PromptFile, layout, read};
use crate::unique_names::unique_names;

/// Remembers the last scan, so that the next parses only the files that have changed.
#[derive(Default)]
pub struct PromptFolders(HashMap<PathBuf, Known>);

struct Known {
    fingerprint: Option<Fingerprint>,
    /// Under the name that its file gives it.
    parsed: Arc<PromptFile>,
    served: Arc<PromptFile>,
}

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
        let load = |root: &Path, relative: &Path| {
            let path = root.join(relative);
            let fingerprint = Fingerprint::at(&path);
            let parsed = match earlier.get(&path) {
                Some(known) if known.fingerprint == fingerprint && !may_have_changed(&path) => {
                    known.parsed.clone()
                }
                _ if private.contains(&os::real_path(&path)) => {
                    let reason = "skipped: it is zmcp's config, audit log or stored secrets";
                    return Err(Problem::new(path, reason));
                }
                _ => read::read(root, relative, config.limits.prompt_size)
                    .map_err(|flaw| flaw.in_file(path))?
                    .into(),
            };
            Ok((fingerprint, parsed))
        };
        let mut scan = Scan::default();
        for root in config.folders.prompts.iter().filter(|root| root.exists()) {
            let mut found = Scan::default();
            for relative in find(root, config, on_path).report_to(&mut scan.problems) {
                found.add(load(root, &relative).map(|loaded| (relative, loaded)));
            }
            let found = found.report_to(&mut scan.problems);
            let entries = (found.iter())
                .map(|(relative, (_, parsed))| (&*parsed.spec.name, folder_in_name(relative)));
            let names = unique_names(&Vec::from_iter(entries));
            for ((relative, (fingerprint, parsed)), name) in iter::zip(found, names) {
                let (path, named) = (root.join(relative), parsed.named(name.join("-")));
                let served = match earlier.get(&path) {
                    Some(known) if known.served.is_same_as(&named) => known.served.clone(),
                    _ => named,
                };
                scan.problems.extend(parsed.warning());
                scan.entries.push(served.clone());
                self.0.insert(
                    path,
                    Known {
                        fingerprint,
                        parsed,
                        served,
                    },
                );
            }
        }
        scan
    }

    /// Blocks. Whether a change at this path, inside a prompt folder, can change what is served.
    pub fn is_affected_by(path: &Path) -> bool {
        let is_relevant = || {
            read::can_parse(path)
                || layout::is_documentation(path)
                || path.is_dir()
                || path.is_symlink()
        };
        path.ends_with(layout::PLUGIN_MANIFESTS) || !has_hidden_name(path) && is_relevant()
    }
}

/// Returns the prompt files under `root`, relative to it.
fn find(root: &Path, config: &Config, on_path: &dyn Fn(&Path)) -> Scan<PathBuf> {
    let mut scan = walk(root, on_path);
    let selection = layout::select(root, &scan.entries, read::can_parse);
    for (collection, files) in selection.left_out {
        let message = format!(
            "this is a published collection, so its files outside the usual places for prompts are not served: {}, such as {}; to serve some, give their own folder",
            files.len(),
            files[0]
                .strip_prefix(&collection)
                .unwrap_or(&files[0])
                .display()
        );
        let folder = PathBuf::from_iter(root.iter().chain(&collection));
        scan.problems
            .push(Flaw::warning(None, message).in_file(folder));
    }
    scan.problems.extend(layout::hidden_folders(
        root,
        &["commands", "prompts"],
        &config.folders.prompts,
    ));
    // A skill in a skill folder is a prompt already.
    let skill_folders = Vec::from_iter(config.folders.skills.iter().map(|own| os::real_path(own)));
    let is_served_as_skill = |file: &Path| {
        layout::is_skill(file) && {
            let real = os::real_path(&root.join(file));
            skill_folders.iter().any(|folder| real.starts_with(folder))
        }
    };
    scan.entries = selection.prompts;
    let is_config = |file: &Path| {
        file.file_name() == config.file.file_name()
            && os::real_path(&root.join(file)) == os::real_path(&config.file)
    };
    scan.entries
        .retain(|file| !is_served_as_skill(file) && !is_config(file));
    scan
}

/// Returns all the files under `root` that are not hidden, relative to it.
fn walk(root: &Path, on_path: &dyn Fn(&Path)) -> Scan<PathBuf> {
    let (mut scan, mut walk) = (Scan::default(), WalkBuilder::new(root));
    // Follow symlinks, because people link prompts in from their dotfiles.
    walk.standard_filters(false)
        .filter_entry(|entry| !is_hidden(entry.path()))
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    for entry in walk.build() {
        match entry {
            Ok(entry) => {
                let kind = entry.file_type();
                if entry.path_is_symlink() || kind.is_some_and(|kind| kind.is_dir()) {
                    on_path(entry.path());
                }
                if kind.is_some_and(|kind| kind.is_file()) {
                    (scan.entries).extend(entry.path().strip_prefix(root).map(Path::to_owned));
                }
            }
            Err(error) => {
                if let ignore::Error::WithPath { path, .. } = &error {
                    on_path(path);
                }
                scan.add(Err(Problem::new(root, format!("skipped: {error}"))));
            }
        }
    }
    scan
}

/// Returns the folder that can tell a prompt from its namesakes. A skill or a pattern is itself a folder.
fn folder_in_name(file: &Path) -> &Path {
    let levels = 1 + usize::from(layout::is_skill(file) || layout::is_pattern(file));
    file.ancestors().nth(levels).unwrap_or(Path::new(""))
}
