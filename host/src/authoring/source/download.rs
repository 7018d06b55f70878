//! Fetches a plugin's file by its URL, and checks a file's checksum.

use std::{
    env::consts::DLL_SUFFIX,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use url::Url;
use zmcp_backends::plugins;
use zmcp_common::{units::Size, web};

const MAX_DOWNLOAD: Size = Size::mebibytes(512);
const DOWNLOAD_IDLE_TIME: Duration = Duration::from_secs(30);

pub fn parse_sha256(text: &str) -> Result<String, &'static str> {
    let hex = text
        .trim()
        .trim_start_matches("sha256:")
        .to_ascii_lowercase();
    let is_valid = hex.len() == 64 && hex.chars().all(|c| c.is_ascii_hexdigit());
    is_valid
        .then_some(hex)
        .ok_or("a SHA-256 checksum is 64 hexadecimal digits")
}

pub fn save_if_right(bytes: &[u8], expected: &str, file: PathBuf) -> Result<PathBuf> {
    let actual = zmcp_common::sha256(bytes);
    ensure!(
        actual == expected,
        "its SHA-256 checksum is {actual}, and not {expected}"
    );
    fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::write(&file, bytes))?;
    Ok(file)
}

/// Saves the file in `folder`, only once it has the right checksum.
pub async fn download(url: &str, sha256: &str, folder: &Path) -> Result<PathBuf> {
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
