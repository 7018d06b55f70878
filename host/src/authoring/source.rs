//! Where a plugin comes from, and how it is fetched from there.

use std::{
    env::consts::DLL_SUFFIX,
    ffi::OsStr,
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use url::Url;
use zmcp_backends::plugins;
use zmcp_common::{
    os,
    secrets::{Secrets, rule},
    units::Size,
    web,
};

use super::{
    build::{self, BuildOptions, Project},
    bundled,
};

const MAX_DOWNLOAD: Size = Size::mebibytes(512);
const DOWNLOAD_IDLE_TIME: Duration = Duration::from_secs(30);

/// This is stored in a plugin's [`Origin`](super::Origin).
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    Bundled {
        name: String,
    },
    File {
        path: PathBuf,
        sha256: Option<String>,
    },
    Folder {
        path: PathBuf,
        package: Option<String>,
    },
    Git {
        url: String,
        rev: Option<String>,
        package: Option<String>,
    },
    Download {
        url: String,
        sha256: String,
    },
}

#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct SourceOptions {
    /// The plugin to build, in a workspace that has several
    #[arg(long, short, value_name = "NAME")]
    pub package: Option<String>,
    /// The branch, tag or commit of a git repository
    #[arg(long, value_name = "REV")]
    pub rev: Option<String>,
    /// The checksum that a file must have; a download needs one
    #[arg(long, value_name = "HEX", value_parser = parse_sha256)]
    pub sha256: Option<String>,
}

/// A plugin's file or folder on this machine.
pub struct Fetched {
    pub path: PathBuf,
    pub commit: Option<String>,
    pub is_at_tag: bool,
    package: Option<String>,
    /// Holds a clone, a download or a built library.
    scratch: TempDir,
}

impl Source {
    /// Interprets the argument of `zmcp add`.
    pub fn parse(given: &OsStr, options: SourceOptions) -> Result<Self> {
        let (path, text) = (
            zmcp_config::absolute(Path::new(given))?,
            given.to_string_lossy().into_owned(),
        );
        let SourceOptions {
            package,
            rev,
            sha256,
        } = options.clone();
        let is_remote = text.contains("://") || text.starts_with("git@");
        let is_download = zmcp_config::web_url(&text).is_ok_and(|url| {
            sha256.is_some()
                || plugins::name_of(url.path().as_ref()).is_some_and(|(_, kind)| !kind.is_script())
        });
        let is_repository =
            path.join("HEAD").is_file() || rev.is_some() && path.join(".git").exists();
        let source = if is_download {
            let sha256 = sha256
                .context("a download needs the checksum that its author gives, as --sha256 HEX")?;
            Self::Download { url: text, sha256 }
        } else if is_repository {
            let url = path.to_string_lossy().into_owned();
            Self::Git { url, rev, package }
        } else if Project::in_folder(&path)
            .is_some_and(|project| project == Project::Crate || !bundled::NAMES.contains(&&*text))
        {
            Self::Folder { path, package }
        } else if bundled::NAMES.contains(&&*text) {
            Self::Bundled { name: text }
        } else if path.is_file() {
            Self::File { path, sha256 }
        } else if is_remote {
            Self::Git {
                url: text,
                rev,
                package,
            }
        } else {
            let fault = match path.is_dir() {
                true => "has no Cargo.toml, go.mod, C file or script",
                false => "does not exist",
            };
            bail!(
                "{text} {fault}; give a script, a compiled library or its URL, a plugin's folder, a git URL, npm:PACKAGE, pypi:PACKAGE or one of {}",
                bundled::NAMES.join(", ")
            );
        };
        ensure!(
            options.rev.is_none() || matches!(source, Self::Git { .. }),
            "--rev is for a git repository, and {source} is none"
        );
        ensure!(
            options.sha256.is_none() || matches!(source, Self::File { .. } | Self::Download { .. }),
            "--sha256 is for a file or its URL; pin a repository with --rev"
        );
        ensure!(
            options.package.is_none() || matches!(source, Self::Git { .. } | Self::Folder { .. }),
            "--package picks from a workspace, and {source} is a single plugin"
        );
        Ok(source)
    }

    pub async fn fetch(&self) -> Result<Fetched> {
        let scratch = TempDir::with_prefix("zmcp-add-")?;
        let (mut commit, mut is_at_tag, within) = (None, false, scratch.path().join("source"));
        let (path, package) = match self {
            Self::Bundled { name } => (bundled::find(name)?, None),
            Self::File { path, sha256: None } => (path.clone(), None),
            Self::File {
                path,
                sha256: Some(sha256),
            } => {
                let copy = within.join(path.file_name().unwrap_or_default());
                let saved = fs::read(path)
                    .map_err(Into::into)
                    .and_then(|bytes| save_if_right(&bytes, sha256, copy));
                (
                    saved.with_context(|| format!("{self} was not added"))?,
                    None,
                )
            }
            Self::Folder { path, package } => (path.clone(), package.clone()),
            Self::Git { url, rev, package } => {
                // A plugin whose spec has no name is named after its folder.
                let name = url
                    .trim_end_matches('/')
                    .trim_end_matches(".git")
                    .rsplit(['/', '\\', ':'])
                    .next();
                let clone =
                    within.join(super::scaffold::name_for(name.unwrap_or_default().as_ref()));
                commit = Some(clone_repository(url, rev.as_deref(), &clone)?);
                is_at_tag = rev.as_ref().is_some_and(|rev| {
                    find_commit(
                        &clone,
                        &format!("refs/tags/{}", rev.trim_start_matches("refs/tags/")),
                    )
                    .is_ok()
                });
                (clone, package.clone())
            }
            Self::Download { url, sha256 } => {
                let file = download(url, sha256, &within).await;
                (file.with_context(|| format!("{self} was not added"))?, None)
            }
        };
        ensure!(path.exists(), "{} does not exist", path.display());
        Ok(Fetched {
            path,
            commit,
            is_at_tag,
            package,
            scratch,
        })
    }
}

impl Fetched {
    /// Returns the plugin's file. Blocks while it builds.
    pub fn build(&self, options: &BuildOptions) -> Result<PathBuf> {
        match self.path.is_dir() {
            true => build::build(
                &os::real_path(&self.path),
                self.package.as_deref(),
                options,
                self.scratch.path(),
            ),
            false => Ok(self.path.clone()),
        }
    }
}

/// A URL is shown without its credentials.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown = |url: &str| {
            Secrets::from_iter(rule::in_value("url", url))
                .hide(url)
                .into_owned()
        };
        match self {
            Self::Bundled { name } => write!(f, "the bundled plugin `{name}`"),
            Self::File { path, .. } | Self::Folder { path, .. } => write!(f, "{}", path.display()),
            Self::Git {
                url,
                rev: Some(rev),
                ..
            } => write!(f, "{} at {rev}", shown(url)),
            Self::Git { url, .. } | Self::Download { url, .. } => f.write_str(&shown(url)),
        }
    }
}

fn parse_sha256(text: &str) -> Result<String, &'static str> {
    let hex = text
        .trim()
        .trim_start_matches("sha256:")
        .to_ascii_lowercase();
    let is_valid = hex.len() == 64 && hex.chars().all(|c| c.is_ascii_hexdigit());
    is_valid
        .then_some(hex)
        .ok_or("a SHA-256 checksum is 64 hexadecimal digits")
}

fn save_if_right(bytes: &[u8], expected: &str, file: PathBuf) -> Result<PathBuf> {
    let actual = zmcp_common::sha256(bytes);
    ensure!(
        actual == expected,
        "its SHA-256 checksum is {actual}, and not {expected}"
    );
    fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::write(&file, bytes))?;
    Ok(file)
}

/// Returns the commit that is checked out. Blocks.
fn clone_repository(url: &str, rev: Option<&str>, folder: &Path) -> Result<String> {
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

/// Saves the file in `folder`, only once it has the right checksum.
async fn download(url: &str, sha256: &str, folder: &Path) -> Result<PathBuf> {
    let url = Url::parse(url)?;
    let name = Path::new(url.path())
        .file_name()
        .map(PathBuf::from)
        .filter(|name| plugins::name_of(name).is_some());
    let failed = |error: reqwest::Error| {
        anyhow!(
            "cannot download it: {}",
            web::root_cause(&error.without_url())
        )
    };
    let client = web::download_client(&url, DOWNLOAD_IDLE_TIME)
        .await
        .map_err(failed)?;
    let mut response = client.get(url).send().await.map_err(failed)?;
    ensure!(
        response.status().is_success(),
        "cannot download it: the server answered {}",
        response.status()
    );
    let fits = |length: u64| {
        ensure!(length <= MAX_DOWNLOAD.0, "it is larger than {MAX_DOWNLOAD}");
        Ok(())
    };
    fits(response.content_length().unwrap_or(0))?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend(chunk);
        fits(bytes.len() as u64)?;
    }
    let file = folder.join(name.unwrap_or_else(|| format!("download{DLL_SUFFIX}").into()));
    save_if_right(&bytes, sha256, file)
}
