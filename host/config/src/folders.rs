//! Chooses the folders to serve: from the flags, the environment, the config file or the home.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use zmcp_common::{
    os,
    problem::{Problem, Scan},
};

use super::paths;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Folders {
    pub plugins: Vec<PathBuf>,
    pub prompts: Vec<PathBuf>,
    pub resources: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
}

/// Chooses the folders for `name`, which is `plugins`, `prompts`, `resources` or `skills`.
///
/// A folder that the user names must exist, but the default one in the home need not. Symlinks are
/// not resolved, so that retargeting a symlink changes what is served.
pub fn choose(
    name: &str,
    flags: &[PathBuf],
    listed: Option<Vec<PathBuf>>,
    file: &Path,
    home: Option<&Path>,
) -> Scan<PathBuf> {
    let variable = format!("ZMCP_{}", name.to_uppercase());
    let (folders, origin) = if !flags.is_empty() {
        (flags.to_vec(), "an argument".to_owned())
    } else if let Some(list) = home.and(paths::from_env(&variable)) {
        // An empty entry would mean the working directory.
        (
            env::split_paths(&list).filter(|path| path != "").collect(),
            variable,
        )
    } else if let Some(listed) = listed {
        let folders = listed
            .iter()
            .map(|path| paths::relative_to_file(file, path))
            .collect();
        (folders, format!("`folders.{name}` in {}", file.display()))
    } else {
        return Scan {
            entries: home.map(|home| home.join(name)).into_iter().collect(),
            problems: Vec::new(),
        };
    };
    let (mut scan, mut real_paths) = (Scan::default(), Vec::new());
    for folder in folders {
        let folder = paths::absolute(&folder).unwrap_or(folder);
        let fault = match os::canonical(&folder) {
            Ok(real) if real_paths.contains(&real) => continue,
            Ok(real) if real.is_dir() => {
                real_paths.push(real);
                None
            }
            Ok(_) => Some("is a file; give the folder that holds it".to_owned()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Some("does not exist; create it, or correct the path".to_owned())
            }
            Err(error) => Some(format!("cannot be reached: {error}")),
        };
        scan.problems.extend(fault.map(|fault| {
            Problem::new(
                &folder,
                format!("this {name} folder, from {origin}, {fault}"),
            )
        }));
        // A missing folder stays in the list, so that a running server notices when it reappears.
        if !folder.is_file() {
            scan.entries.push(folder);
        }
    }
    scan
}
