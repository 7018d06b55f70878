//! Reads `.gitignore` and `.ignore` files. If one cannot be read, nothing that it covers is listed.
//!
//! The ignore crate's own walker would list those files anyway, and it cannot read the UTF-16 that
//! PowerShell writes.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{NOT_TEXT, Unlisted, canonical, decode_lines};

/// Rules in a later file override those in an earlier one.
pub const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// The ignore rules of a folder and of those above it, outermost first.
#[derive(Clone, Default)]
pub struct Rules(Vec<Rc<Gitignore>>);

/// Returns the ignore files that apply to `root` from outside, whether or not they exist: those
/// from the top of its git repository down to its parent folder. `root` must be canonical.
pub fn enclosing_ignore_files(root: &Path) -> Vec<PathBuf> {
    let by_folder = enclosing(root);
    let pointers = by_folder.first().map(|(top, _)| exclude_file(top).1);
    let files = by_folder.into_iter().flat_map(|(_, files)| files);
    files.chain(pointers.into_iter().flatten()).collect()
}

/// Returns each folder from the top of the repository down to `root`, with its ignore files.
fn enclosing(root: &Path) -> Vec<(&Path, Vec<PathBuf>)> {
    let Some(depth) = root
        .ancestors()
        .position(|folder| folder.join(".git").exists())
    else {
        return Vec::new();
    };
    let files_in = |(height, folder): (usize, &Path)| {
        let own = IGNORE_FILES
            .into_iter()
            .filter(|_| height > 0)
            .map(|name| folder.join(name));
        // `info/exclude` comes first, since the other files override it.
        let exclude = (height == depth).then(|| exclude_file(folder).0);
        exclude.into_iter().chain(own).collect()
    };
    let folders = root.ancestors().take(depth + 1).enumerate();
    let mut by_folder: Vec<_> = folders.map(|each| (each.1, files_in(each))).collect();
    by_folder.reverse();
    by_folder
}

/// Returns a repository's `info/exclude`, and the pointer files that were followed to find it in a
/// worktree or a submodule.
fn exclude_file(top: &Path) -> (PathBuf, Vec<PathBuf>) {
    let (mut git, mut pointers) = (top.join(".git"), Vec::new());
    let mut follow = |pointer: PathBuf, prefix: &str| {
        let text = (pointer.is_file()).then(|| fs::read_to_string(&pointer).ok())??;
        let target = pointer
            .with_file_name("")
            .join(text.strip_prefix(prefix)?.trim());
        pointers.push(pointer);
        canonical(&target).ok()
    };
    if let Some(own) = follow(git.clone(), "gitdir:") {
        git = follow(own.join("commondir"), "").unwrap_or(own);
    }
    (git.join("info/exclude"), pointers)
}

impl Rules {
    /// Loads the rules that apply to `root` from outside. If they ignore `root` itself, as the `*`
    /// of a dotfiles repository does, `root` is not part of that repository and none of them apply.
    pub fn enclosing(root: &Path) -> Result<Self, Unlisted> {
        let mut rules = Self::default();
        for (folder, mut files) in enclosing(root) {
            if rules.ignoring(folder, true).is_some() {
                return Ok(Self::default());
            }
            // git does not follow a symlink to an ignore file either.
            files.retain(|path| path.is_file() && !path.is_symlink());
            rules.add(folder, files)?;
        }
        Ok(rules)
    }

    pub fn add_ignore_files_in(&mut self, folder: &Path) -> Result<(), Unlisted> {
        let files = IGNORE_FILES.map(|name| folder.join(name)).into_iter();
        self.add(folder, files.filter(|path| path.is_file()).collect())
    }

    /// Returns the folder whose rules ignore `path`, or `None` if it is not ignored.
    pub fn ignoring(&self, path: &Path, is_folder: bool) -> Option<&Path> {
        let (rules, verdict) = (self.0.iter().rev())
            .map(|rules| (rules, rules.matched(path, is_folder)))
            .find(|(_, verdict)| !verdict.is_none())?;
        verdict.is_ignore().then(|| rules.path())
    }

    fn add(&mut self, folder: &Path, files: Vec<PathBuf>) -> Result<(), Unlisted> {
        if files.is_empty() {
            return Ok(());
        }
        let unusable = |path: &Path, line, reason: &dyn Display| Unlisted {
            path: path.to_owned(),
            line,
            reason: format!("its folder is not served, because {reason}"),
        };
        let mut builder = GitignoreBuilder::new(folder);
        for path in files {
            let bytes = fs::read(&path).map_err(|error| unusable(&path, None, &error))?;
            let rules = decode_lines(&bytes).ok_or_else(|| unusable(&path, None, &NOT_TEXT))?;
            for (line, rule) in (1..).zip(rules.lines()) {
                builder
                    .add_line(None, rule)
                    .map_err(|error| unusable(&path, Some(line), &error))?;
            }
        }
        let rules = builder
            .build()
            .map_err(|error| unusable(folder, None, &error))?;
        self.0.push(Rc::new(rules));
        Ok(())
    }
}
