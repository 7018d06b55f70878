//! Where a plugin comes from, and how it is fetched from there.

mod download;
mod git;

use std::{
    ffi::OsStr,
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use zmcp_backends::plugins;
use zmcp_common::{
    os,
    secrets::{Secrets, rule},
};

use self::download::{download, parse_sha256, save_if_right};
use super::{
    build::{self, BuildOptions, Project},
    bundled,
};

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
    pub source: Source,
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
                commit = Some(git::clone(url, rev.as_deref(), &clone)?);
                is_at_tag = rev.as_ref().is_some_and(|rev| git::is_tag(&clone, rev));
                (clone, package.clone())
            }
            Self::Download { url, sha256 } => {
                let file = download(url, sha256, &within).await;
                (file.with_context(|| format!("{self} was not added"))?, None)
            }
        };
        ensure!(path.exists(), "{} does not exist", path.display());
        Ok(Fetched {
            source: self.clone(),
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
