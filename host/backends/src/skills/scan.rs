//! Finds the skills in the skill folders, by the same rules as resources.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs, iter, mem,
    ops::Bound::{Included, Unbounded},
    path::{Path, PathBuf},
    sync::Arc,
};

use zmcp_common::{
    problem::{Problem, Scan},
    secrets::is_plain_word,
};
use zmcp_config::Config;
use zmcp_plugin_api::files::has_hidden_name;
use zmcp_protocol::skills::INSTRUCTIONS;

use super::{
    Skill,
    files::{HashedFile, Rules, Unplaced, check_size},
};
use crate::{
    prompt_files::{hidden_folders, is_skill},
    resource_files::{FileIndex, ResourceFile},
    unique_names::unique_names,
};

/// Remembers the last scan, so that the next reads and hashes only the files that have changed.
#[derive(Default)]
pub struct SkillFolders {
    rules: Rules,
    files: HashMap<PathBuf, Arc<HashedFile>>,
    /// By the path of their `SKILL.md`.
    skills: HashMap<PathBuf, Known>,
}

struct Known {
    unplaced: Arc<Unplaced>,
    /// What its URI is made of.
    address: Vec<String>,
    skill: Arc<Skill>,
}

impl SkillFolders {
    /// Blocks. `on_folder` is called with each folder before it is read. A file that `may_have_changed`
    /// is read again even if its size and dates are the same.
    pub fn scan(
        &mut self,
        config: &Config,
        may_have_changed: &dyn Fn(&Path) -> bool,
        on_folder: &dyn Fn(&Path),
    ) -> Scan<Arc<Skill>> {
        let mut earlier = mem::take(self);
        self.rules = rules_of(config);
        let has_same_rules = earlier.rules == self.rules;
        earlier
            .files
            .retain(|path, _| has_same_rules && !may_have_changed(path));
        let index = FileIndex::scan(&config.folders.skills, &config.private_files(), on_folder);
        let files = BTreeMap::from_iter(index.files.values().map(|file| (file.path(), file)));

        let mut found = Scan::default();
        for (path, _) in files.iter().filter(|(path, _)| is_skill(path)) {
            let folder = path.parent().unwrap_or(path);
            let inside = (files.range::<Path, _>((Included(folder), Unbounded)))
                .map_while(|(path, file)| path.starts_with(folder).then_some(*file));
            found.add(self.load(path, &Vec::from_iter(inside), &earlier));
        }
        let mut scan = Scan {
            entries: Vec::new(),
            problems: index.problems,
        };
        for root in &config.folders.skills {
            scan.problems.extend(links_to_skills(root));
            scan.problems
                .extend(hidden_folders(root, &["skills"], &config.folders.skills));
        }
        let found = found.report_to(&mut scan.problems);
        let entries = (found.iter())
            .map(|skill| (skill.name(), skill.folder.parent().unwrap_or(&skill.folder)));
        let paths = unique_names(&Vec::from_iter(entries));
        let addresses = addresses(&paths);

        let mut taken = HashMap::new();
        for (unplaced, (path, address)) in iter::zip(found, iter::zip(paths, addresses)) {
            let file = unplaced.instructions.file.path();
            let first = taken.entry(path.clone()).or_insert_with(|| file.clone());
            if *first != file {
                let (name, first) = (unplaced.name(), first.display());
                let message =
                    format!("the skill `{name}` is skipped: {first} has that name; rename one");
                scan.problems.push(Problem::new(file, message));
                continue;
            }
            let skill = match earlier.skills.remove(&file) {
                Some(known)
                    if Arc::ptr_eq(&known.unplaced, &unplaced) && known.address == address =>
                {
                    known.skill
                }
                _ => Arc::new(unplaced.place(&address, path.join("-"))),
            };
            scan.entries.push(skill.clone());
            self.skills.insert(
                file,
                Known {
                    unplaced,
                    address,
                    skill,
                },
            );
        }
        scan
    }

    /// Whether an edit of the config needs a new scan.
    pub fn is_affected_by(earlier: &Config, edited: &Config) -> bool {
        earlier.folders.skills != edited.folders.skills
            || rules_of(earlier) != rules_of(edited)
            || earlier.private_files() != edited.private_files()
    }

    /// `path` is that of the skill's `SKILL.md`, which is among its `files`.
    fn load(
        &mut self,
        path: &Path,
        files: &[&ResourceFile],
        earlier: &Self,
    ) -> Result<Arc<Unplaced>, Problem> {
        check_size(files).map_err(|flaw| flaw.in_file(path))?;
        let mut hashed = Vec::new();
        for &file in files {
            let path = file.path();
            // A skill inside another shares its files with that.
            let known = self.files.get(&path).or(earlier.files.get(&path));
            let current = match known.filter(|known| known.file == *file) {
                Some(known) => known.clone(),
                None => Arc::new(HashedFile::read(file, &self.rules)?),
            };
            self.files.insert(path, current.clone());
            hashed.push(current);
        }
        let known = earlier.skills.get(path).map(|known| &known.unplaced);
        let is_same = |known: &&Arc<Unplaced>| {
            (known.files.iter().map(Arc::as_ptr)).eq(hashed.iter().map(Arc::as_ptr))
        };
        match known.filter(is_same) {
            Some(known) => Ok(known.clone()),
            None => Unplaced::new(self.files[path].clone(), hashed)
                .map(Arc::new)
                .map_err(|flaw| flaw.in_file(path)),
        }
    }
}

/// Returns the URIs of the files that differ between two lists of skills.
pub fn updated_uris(earlier: &[Arc<Skill>], now: &[Arc<Skill>]) -> Vec<String> {
    let digests = |skills: &'_ [Arc<Skill>]| -> HashSet<(String, String)> {
        let specs = skills.iter().flat_map(|skill| &skill.offer.skill);
        let files = specs.flat_map(|spec| &spec.resources);
        files
            .map(|file| (file.uri.clone(), file.digest.clone()))
            .collect()
    };
    let (earlier, now) = (digests(earlier), digests(now));
    let uris = earlier
        .symmetric_difference(&now)
        .map(|(uri, _)| uri.clone());
    HashSet::<String>::from_iter(uris).into_iter().collect()
}

/// Returns the parts of each skill's URI. None is inside another's, where their files could have the same URI.
fn addresses(paths: &[Vec<String>]) -> Vec<Vec<String>> {
    let taken: HashSet<&[String]> = paths.iter().map(Vec::as_slice).collect();
    let address = |path: &Vec<String>| match path.split_last() {
        // No skill's name has a dot.
        Some((name, folders)) if (1..path.len()).any(|length| taken.contains(&path[..length])) => {
            vec![format!("in.{}", folders.join(".")), name.clone()]
        }
        _ => path.clone(),
    };
    paths.iter().map(address).collect()
}

fn rules_of(config: &Config) -> Rules {
    let secrets = config.secrets.by_source().flat_map(|(_, secrets)| secrets);
    Rules {
        max_size: config.limits.resource_size.bytes(),
        secrets: secrets
            .filter(|secret| !is_plain_word(secret))
            .cloned()
            .collect(),
    }
}

/// People link skills in from their dotfiles, and would otherwise not learn why one is missing.
fn links_to_skills(root: &Path) -> impl Iterator<Item = Problem> {
    let paths = (fs::read_dir(root).into_iter().flatten().flatten()).map(|entry| entry.path());
    paths
        .filter(|path| !has_hidden_name(path) && path.is_symlink() && path.join(INSTRUCTIONS).exists())
        .map(|link| Problem::new(link, "this skill is skipped, since a link to a folder is not followed; copy it, or add its own folder to the skill folders"))
}
