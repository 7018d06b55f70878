//! Tells prompts or skills of the same name apart by the folders that they are in.

use std::{collections::HashMap, iter, path::Path};

/// Collections have these at every level, so they are the last to be put in a name.
const USUAL_FOLDERS: [&str; 6] = [
    "agents", "commands", "patterns", "plugins", "prompts", "skills",
];

/// Takes each entry's name and its folder, relative to the one that is served. Returns the parts of a
/// name for each: its own, after as few of its folders as it needs. Entries in one folder stay alike.
pub fn unique_names(entries: &[(&str, &Path)]) -> Vec<Vec<String>> {
    let choices = Vec::from_iter(entries.iter().map(|(name, folder)| choices(name, folder)));
    let mut chosen = vec![0; entries.len()];
    loop {
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (entry, &choice) in chosen.iter().enumerate() {
            let name = choices[entry][choice].join("-");
            by_name.entry(name).or_default().push(entry);
        }
        let mut is_settled = true;
        for alike in by_name.into_values().filter(|alike| alike.len() > 1) {
            // A name that is an entry's own is not taken from it for one that was put together.
            let has_own = |entry: &&usize| chosen[**entry] == 0;
            let owner = match Vec::from_iter(alike.iter().filter(has_own))[..] {
                [&owner] => Some(owner),
                _ => None,
            };
            for entry in alike {
                if Some(entry) != owner && chosen[entry] + 1 < choices[entry].len() {
                    chosen[entry] += 1;
                    is_settled = false;
                }
            }
        }
        if is_settled {
            return iter::zip(choices, chosen)
                .map(|(mut choices, choice)| choices.swap_remove(choice))
                .collect();
        }
    }
}

/// Clients take a prompt's name for a command, which ends at the first space.
pub fn without_spaces(name: &str) -> String {
    Vec::from_iter(name.split_whitespace()).join("-")
}

/// Returns the names that an entry can have, best first.
fn choices(name: &str, folder: &Path) -> Vec<Vec<String>> {
    let all = Vec::from_iter((folder.iter()).map(|part| without_spaces(&part.to_string_lossy())));
    let mut telling = all.clone();
    telling.retain(|part| !USUAL_FOLDERS.contains(&&**part));
    let mut choices = vec![vec![name.to_owned()]];
    for folders in [telling, all] {
        let endings = (0..folders.len()).rev();
        choices.extend(endings.map(|start| [&folders[start..], &[name.to_owned()]].concat()));
    }
    choices
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::{collection::hash_set, prelude::*};

    use super::*;

    fn names_of<'a>(paths: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let entries = (paths.into_iter())
            .map(|path| path.rsplit_once('/').unwrap_or(("", path)))
            .map(|(folder, name)| (name, Path::new(folder)));
        let names = unique_names(&Vec::from_iter(entries));
        names.iter().map(|parts| parts.join("-")).collect()
    }

    #[test]
    fn a_name_gets_only_the_folders_that_it_needs() {
        let (paths, expected): (Vec<_>, Vec<_>) = [
            ("deep/er/alone", "alone"),
            ("review", "review"),
            ("my work/review", "my-work-review"),
            ("plugins/git/commands/fix", "git-fix"),
            ("plugins/sql/commands/fix", "sql-fix"),
            ("agents/plan", "agents-plan"),
            ("commands/plan", "commands-plan"),
            ("other/a-b", "a-b"),
            ("x/a/b", "x-a-b"),
            ("y/b", "y-b"),
        ]
        .into_iter()
        .unzip();
        assert_eq!(names_of(paths), expected);
    }

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn different_paths_get_different_names(paths in hash_set("((a|b|commands|skills)/){0,3}[ax]", 0..12)) {
            let names = names_of(paths.iter().map(String::as_str));
            prop_assert_eq!(HashSet::<&String>::from_iter(&names).len(), paths.len(), "{:?}", names);
        }
    }
}
