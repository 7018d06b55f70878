//! Fetches a plugin's sources from a git repository.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, anyhow};

use crate::authoring::build;

/// Returns the commit that is checked out. Blocks.
pub fn clone(url: &str, rev: Option<&str>, folder: &Path) -> Result<String> {
    fs::create_dir_all(folder)?;
    match rev {
        None => git(
            folder,
            &["clone", "--depth=1", "--recurse-submodules", "--", url, "."],
        )?,
        Some(rev) => {
            // An abbreviated commit can be found only in the whole history.
            git(folder, &["clone", "--no-checkout", "--", url, "."])?;
            let commit = (find_commit(folder, rev)
                .or_else(|_| find_commit(folder, &format!("origin/{rev}"))))
            .map_err(|_| anyhow!("the repository has no branch, tag or commit `{rev}`"))?;
            git(folder, &["checkout", "--quiet", "--detach", &commit])?;
            git(folder, &["submodule", "update", "--init", "--recursive"])?
        }
    };
    find_commit(folder, "HEAD")
}

/// Whether `rev` names a tag of the repository in `folder`. Blocks.
pub fn is_tag(folder: &Path, rev: &str) -> bool {
    find_commit(
        folder,
        &format!("refs/tags/{}", rev.trim_start_matches("refs/tags/")),
    )
    .is_ok()
}

fn find_commit(folder: &Path, rev: &str) -> Result<String> {
    git(
        folder,
        &[
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &format!("{rev}^{{commit}}"),
        ],
    )
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    // A hook that runs zmcp has these set to its own repository.
    command
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    let output = build::run(
        command.arg("-C").arg(folder).args(arguments),
        "git",
        "install it from https://git-scm.com",
    )?;
    Ok(String::from_utf8(output)?.trim().to_owned())
}
